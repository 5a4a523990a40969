#include "client/connection.h"

#include <fmt/core.h>
#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpcpp/channel.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <cctype>
#include <chrono>
#include <mutex>

#include <algorithm>
#include "client/receiver.h"
#include "client/selection.h"
#include "client/unreachable.h"
#include "lib/base/host_port.h"
#include "lib/base/units.h"
#include "lib/query/recording.h"
#include "lib/query/status_codes.h"
#include "profd/v1/profiler.grpc.pb.h"

namespace profd::client {
namespace {

constexpr int kConnectMilliseconds = 10'000;
constexpr int kMaxAnswerBytes = 80 * kMiB;
constexpr Nanos kQuestionTimeout = 30 * kSecond;
constexpr Nanos kRemoteExportTimeout = 5 * kMinute;

constexpr int kCapturesPerPage = 100;

enum class Work { kQuestion, kExport };

// Never undone, so that the library is not torn down and rebuilt between hosts.
void StartGrpc() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Its log repeats our errors, less clearly.
    if (std::getenv("GRPC_VERBOSITY") == nullptr) gpr_set_log_function([](gpr_log_func_args*) {});
    grpc_init();
  });
}

std::string UriOf(const Target& target) {
  return (target.remote() ? "dns:///" : "unix:") + PercentEncoded(target.name);
}

std::shared_ptr<grpc::Channel> OpenChannel(const Target& target) {
  StartGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxAnswerBytes);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // Despite its name, this is the time allowed for connecting.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectMilliseconds);
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, target.remote() ? target.name : "localhost");
  const auto credentials =
      target.remote() ? grpc::SslCredentials({target.tls->ca, target.tls->key, target.tls->cert})
                      : grpc::InsecureChannelCredentials();
  return grpc::CreateCustomChannel(UriOf(target), credentials, arguments);
}

// An option that needs kApiRevision; empty if the request has none.
std::string_view NewOptionIn(const v1::Filter& filter, std::string_view capture_id = "") {
  if (!capture_id.empty()) return "--capture";
  if (filter.measure() != v1::MEASURE_UNSPECIFIED || !filter.reasons().empty()) return "waits";
  if (!filter.tids().empty()) return "--tid";
  if (!filter.users().empty()) return "--user";
  if (!filter.functions().empty()) return "--function";
  if (!filter.pods().empty()) return "--pod";
  if (filter.no_kernel()) return "--no-kernel";
  if (filter.inlined()) return "--inline";
  const auto is_pattern = [](const std::string& comm) { return comm.find('*') != comm.npos; };
  return std::ranges::any_of(filter.comms(), is_pattern) ? "* in --comm" : "";
}

std::string_view NewOptionIn(const v1::SummarizeRequest& request) {
  const v1::TopOptions& top = request.top();
  if (request.has_threads()) return "threads";
  if (top.has_callers()) return "--callers";
  if (top.has_callees()) return "--callees";
  return top.by() > v1::GROUPING_BINARY ? "this --by"
                                        : NewOptionIn(request.filter(), request.capture_id());
}

}  // namespace

struct Connection::Channel {
  explicit Channel(const Target& target) : channel(OpenChannel(target)), stub(channel) {}

  std::shared_ptr<grpc::Channel> channel;
  v1::Profiler::Stub stub;
  bool reached = false;
};

class Connection::Call {
 public:
  Call(Connection& connection, Work work, const v1::Window& window = {})
      : connection_(connection), limit_(connection.timeout_) {
    if (!limit_ && work == Work::kQuestion) limit_ = kQuestionTimeout;
    if (!limit_ && connection.target_.remote()) limit_ = kRemoteExportTimeout;
    if (!limit_) return;
    const Nanos allowed = *limit_ + TimeUntilEnd(window, WallNow());
    deadline_ = MonotonicNow() + allowed;
    context_.set_deadline(std::chrono::system_clock::now() + std::chrono::nanoseconds(allowed));
  }

  template <typename Request, typename Response>
  Result<Response> Ask(grpc::Status (v1::Profiler::Stub::*method)(grpc::ClientContext*,
                                                                  const Request&, Response*),
                       const Request& request) {
    Response response;
    PROFD_TRY(Explain((connection_.channel_->stub.*method)(&context_, request, &response)));
    return response;
  }

  template <typename Response, typename Consumer>
  Status Drain(grpc::ClientReader<Response>& reader, Consumer consume) {
    Status consumed;
    for (Response response; consumed.ok() && reader.Read(&response);) {
      connection_.channel_->reached = true;
      consumed = consume(response);
    }
    if (!consumed.ok()) context_.TryCancel();
    const grpc::Status ended = reader.Finish();
    return consumed.ok() ? Explain(ended) : consumed;
  }

  Result<v1::SnapshotSummary> Receive(grpc::ClientReader<v1::SnapshotResponse>& reader,
                                      Sink& sink) {
    Receiver receiver(sink);
    PROFD_TRY(Drain(reader, [&](const auto& response) { return receiver.Accept(response); }));
    return receiver.Finish();
  }

  Status Explain(const grpc::Status& status) const {
    Channel& channel = *connection_.channel_;
    const Target& target = connection_.target_;
    const bool connected = channel.channel->GetState(false) == GRPC_CHANNEL_READY;
    channel.reached |= connected || status.ok();
    if (status.ok()) return {};
    const Code code = CodeOf(status.error_code());
    // The daemon has deadlines of its own, which it explains itself.
    if (code == Code::kDeadlineExceeded && MonotonicNow() > deadline_ - 100 * kMillisecond) {
      return Error{channel.reached ? code : Code::kUnavailable,
                   fmt::format("profd at {} did not {} within {}; raise --timeout", target.name,
                               channel.reached ? "finish" : "answer", FormatDuration(*limit_))};
    }
    if (code == Code::kUnavailable && !channel.reached) {
      return ExplainUnreachable(target, status.error_message());
    }
    if (code == Code::kUnavailable && !connected) {
      return Error{code, fmt::format("lost the connection to profd at {} ({}); see its log",
                                     target.name, status.error_message())};
    }
    if (status.error_message().empty()) {
      return Error{code, code == Code::kUnimplemented
                             ? "this profd does not know the request; upgrade it"
                             : fmt::format("the request failed with gRPC status {}",
                                           static_cast<int>(status.error_code()))};
    }
    return Error{code, InLocalZone(status.error_message())};
  }

  grpc::ClientContext* context() { return &context_; }

 private:
  Connection& connection_;
  std::optional<Nanos> limit_;
  Nanos deadline_ = kNever;
  grpc::ClientContext context_;
  std::stop_callback<std::function<void()>> on_stop_{connection_.stop_,
                                                     [this] { context_.TryCancel(); }};
};

Connection::Connection(Target target, std::optional<Nanos> timeout, std::stop_token stop)
    : target_(std::move(target)),
      timeout_(timeout),
      stop_(std::move(stop)),
      channel_(std::make_unique<Channel>(target_)) {}

Connection::~Connection() = default;

Result<v1::GetStatusResponse> Connection::GetStatus() {
  PROFD_ASSIGN(
      v1::GetStatusResponse status,
      Call(*this, Work::kQuestion).Ask(&v1::Profiler::Stub::GetStatus, v1::GetStatusRequest()));
  for (std::string& warning : *status.mutable_warnings()) warning = InLocalZone(warning);
  return status;
}

Status Connection::CheckAccess() {
  PROFD_TRY(GetStatus());
  return {};
}

Status Connection::RequireRevision(std::string_view new_option) {
  if (new_option.empty()) return {};
  PROFD_ASSIGN(const v1::GetStatusResponse status, GetStatus());
  if (status.api_revision() >= kApiRevision) return {};
  return Error{
      Code::kUnimplemented,
      fmt::format("profd at {} is too old for {}; upgrade it, or restart it if it was upgraded",
                  target_.name, new_option)};
}

Result<v1::SummarizeResponse> Connection::Summarize(const v1::SummarizeRequest& request) {
  PROFD_TRY(RequireRevision(NewOptionIn(request)));
  return Call(*this, Work::kExport, request.window()).Ask(&v1::Profiler::Stub::Summarize, request);
}

Result<v1::ExplainResponse> Connection::Explain(const v1::ExplainRequest& request) {
  return Call(*this, Work::kExport, request.window()).Ask(&v1::Profiler::Stub::Explain, request);
}

Result<v1::Sheet> Connection::Browse(const v1::BrowseRequest& request) {
  return Call(*this, Work::kExport, request.window()).Ask(&v1::Profiler::Stub::Browse, request);
}

Result<v1::CreateCaptureResponse> Connection::CreateCapture(
    const v1::CreateCaptureRequest& request) {
  PROFD_TRY(RequireRevision(NewOptionIn(request.filter())));
  return Call(*this, Work::kExport, request.window())
      .Ask(&v1::Profiler::Stub::CreateCapture, request);
}

Result<v1::ListCapturesResponse> Connection::ListCaptures(v1::ListCapturesRequest request,
                                                          int limit) {
  v1::ListCapturesResponse all;
  do {
    request.set_page_size(std::min(kCapturesPerPage, limit - all.captures_size()));
    PROFD_ASSIGN(const v1::ListCapturesResponse page,
                 Call(*this, Work::kQuestion).Ask(&v1::Profiler::Stub::ListCaptures, request));
    all.mutable_captures()->MergeFrom(page.captures());
    all.set_next_page_token(page.next_page_token());
    request.set_page_token(page.next_page_token());
  } while (!all.next_page_token().empty() && all.captures_size() < limit);
  for (v1::Capture& capture : *all.mutable_captures())
    capture.set_error(InLocalZone(capture.error()));
  return all;
}

Status Connection::DeleteCapture(const std::string& id) {
  v1::DeleteCaptureRequest request;
  request.set_id(id);
  PROFD_TRY(Call(*this, Work::kQuestion).Ask(&v1::Profiler::Stub::DeleteCapture, request));
  return {};
}

Result<CommandWatch> Connection::WatchCommand(int pid) {
  struct OpenCall {
    ~OpenCall() {
      context.TryCancel();
      if (reader) reader->Finish();
    }
    grpc::ClientContext context;
    std::unique_ptr<grpc::ClientReader<v1::WatchCommandResponse>> reader;
  };
  // The watch can have no deadline, so a call that has one goes first.
  PROFD_TRY(GetStatus());
  v1::WatchCommandRequest request;
  request.set_pid(pid);
  const auto call = std::make_shared<OpenCall>();
  call->reader = channel_->stub.WatchCommand(&call->context, request);
  if (v1::WatchCommandResponse response; call->reader->Read(&response)) {
    return CommandWatch{response.id(), call};
  }
  PROFD_TRY(Call(*this, Work::kQuestion).Explain(std::exchange(call->reader, nullptr)->Finish()));
  return Error{Code::kInternal, "profd ended the watch of the command at once; see its log"};
}

Result<v1::SnapshotSummary> Connection::Snapshot(const v1::SnapshotRequest& request, Sink& sink) {
  PROFD_TRY(RequireRevision(NewOptionIn(request.filter(), request.capture_id())));
  Call call(*this, Work::kExport, request.window());
  return call.Receive(*channel_->stub.Snapshot(call.context(), request), sink);
}

Result<v1::SnapshotSummary> Connection::DownloadCapture(const v1::DownloadCaptureRequest& request,
                                                        Sink& sink) {
  PROFD_TRY(RequireRevision(NewOptionIn(request.filter())));
  Call call(*this, Work::kExport);
  return call.Receive(*channel_->stub.DownloadCapture(call.context(), request), sink);
}

Status Connection::DownloadSymbols(const v1::DownloadSymbolsRequest& request, Sink& sink) {
  Call call(*this, Work::kExport);
  return call.Drain(*channel_->stub.DownloadSymbols(call.context(), request),
                    [&](const auto& response) { return sink.Write(response.chunk()); });
}

}  // namespace profd::client
