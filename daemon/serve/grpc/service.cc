#include "daemon/serve/grpc/service.h"

#include <google/protobuf/stubs/logging.h>
#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>

#include "daemon/serve/grpc/browse.h"
#include "daemon/serve/grpc/captures.h"
#include "daemon/serve/grpc/chunk_sink.h"
#include "daemon/serve/grpc/dispatcher.h"
#include "daemon/serve/grpc/download_symbols.h"
#include "daemon/serve/grpc/explain.h"
#include "daemon/serve/grpc/health.h"
#include "daemon/serve/grpc/liveness.h"
#include "daemon/serve/grpc/snapshot.h"
#include "daemon/serve/grpc/status.h"
#include "daemon/serve/grpc/summarize.h"
#include "lib/base/log.h"
#include "profd/v1/profiler.grpc.pb.h"

#ifdef __SANITIZE_THREAD__
extern "C" void __sanitizer_syscall_pre_impl_close(long fd);
#endif

namespace profd {
namespace {

using Context = grpc::ServerContext;

constexpr int kMaxRequestBytes = 1 * kMiB;
// gRPC reads a request whole before it looks at the size. Past this, it cancels calls.
constexpr size_t kMaxBufferedBytes = 48 * kMiB;
constexpr int kMaxCallsPerConnection = 256;
// Each call has a thread. This is above the sum of what exports, waiters and watches may hold.
constexpr int kMaxThreads = 1280;
constexpr int kIdleConnectionMs = 10 * 60 * 1000;
constexpr std::chrono::milliseconds kShutdownGrace{300};

template <typename Response, typename Stream>
Dispatcher::Writer WriterTo(Stream* stream) {
  return [stream](const google::protobuf::Message& message) {
    return stream->Write(dynamic_cast<const Response&>(message));
  };
}

class Profiler final : public v1::Profiler::WithStreamedUnaryMethod_Summarize<
                           v1::Profiler::WithStreamedUnaryMethod_Browse<v1::Profiler::Service>> {
 public:
  Profiler(Backend& backend, Dispatcher& dispatcher) : backend_(backend), dispatcher_(dispatcher) {}

  grpc::Status GetStatus(Context* context, const v1::GetStatusRequest* request,
                         v1::GetStatusResponse* response) override {
    return Unary("GetStatus", context, request, response, profd::GetStatus);
  }

  grpc::Status Snapshot(Context* context, const v1::SnapshotRequest* request,
                        grpc::ServerWriter<v1::SnapshotResponse>* writer) override {
    return Stream("Snapshot", context, request, writer, profd::Snapshot);
  }

  grpc::Status StreamedSummarize(
      Context* context,
      grpc::ServerUnaryStreamer<v1::SummarizeRequest, v1::SummarizeResponse>* stream) override {
    return LargeUnary("Summarize", context, stream, profd::Summarize);
  }

  grpc::Status StreamedBrowse(
      Context* context, grpc::ServerUnaryStreamer<v1::BrowseRequest, v1::Sheet>* stream) override {
    return LargeUnary("Browse", context, stream, AnswerBrowse);
  }

  grpc::Status Explain(Context* context, const v1::ExplainRequest* request,
                       v1::ExplainResponse* response) override {
    return Unary("Explain", context, request, response, AnswerExplain);
  }

  grpc::Status WatchCommand(Context* context, const v1::WatchCommandRequest* request,
                            grpc::ServerWriter<v1::WatchCommandResponse>* writer) override {
    return Stream("WatchCommand", context, request, writer,
                  [](Backend& backend, Call& call, const v1::WatchCommandRequest& watch) {
                    return backend.commands.Watch(call, watch.pid());
                  });
  }

  grpc::Status DownloadSymbols(Context* context, const v1::DownloadSymbolsRequest* request,
                               grpc::ServerWriter<v1::DownloadSymbolsResponse>* writer) override {
    return Stream("DownloadSymbols", context, request, writer, profd::DownloadSymbols);
  }

  grpc::Status CreateCapture(Context* context, const v1::CreateCaptureRequest* request,
                             v1::CreateCaptureResponse* response) override {
    return Unary("CreateCapture", context, request, response, profd::CreateCapture);
  }

  grpc::Status ListCaptures(Context* context, const v1::ListCapturesRequest* request,
                            v1::ListCapturesResponse* response) override {
    return Unary("ListCaptures", context, request, response, profd::ListCaptures);
  }

  grpc::Status DownloadCapture(Context* context, const v1::DownloadCaptureRequest* request,
                               grpc::ServerWriter<v1::SnapshotResponse>* writer) override {
    return Stream("DownloadCapture", context, request, writer, profd::DownloadCapture);
  }

  grpc::Status DeleteCapture(Context* context, const v1::DeleteCaptureRequest* request,
                             v1::DeleteCaptureResponse* response) override {
    return Unary("DeleteCapture", context, request, response, profd::DeleteCapture, Role::kAdmin);
  }

 private:
  template <typename Request, typename Response, typename Handler>
  grpc::Status Unary(std::string_view method, Context* context, const Request* request,
                     Response* response, Handler handler, Role role = Role::kReader) {
    return dispatcher_.Dispatch(method, role, *context, {}, [&](Call& call) -> Status {
      PROFD_ASSIGN(*response, handler(backend_, call, *request));
      return {};
    });
  }

  // The one answer is written here, and not by gRPC once the handler has returned. So it counts as
  // an export until the client has read it.
  template <typename Request, typename Response>
  grpc::Status LargeUnary(std::string_view method, Context* context,
                          grpc::ServerUnaryStreamer<Request, Response>* stream,
                          Result<Response> (*handler)(Backend&, Call&, const Request&)) {
    return dispatcher_.Dispatch(
        method, Role::kReader, *context, WriterTo<Response>(stream), [&](Call& call) -> Status {
          Request request;
          if (!stream->Read(&request)) {
            return Error{Code::kInvalidArgument, "the request is missing, malformed or too large"};
          }
          PROFD_ASSIGN(const Response response, handler(backend_, call, request));
          if (response.ByteSizeLong() <= kChunkBytes) return call.Send(response);
          return backend_.exports.Run(call, [&](Call& slow) { return slow.Send(response); });
        });
  }

  template <typename Request, typename Response, typename Handler>
  grpc::Status Stream(std::string_view method, Context* context, const Request* request,
                      grpc::ServerWriter<Response>* writer, Handler handler) {
    return dispatcher_.Dispatch(method, Role::kReader, *context, WriterTo<Response>(writer),
                                [&](Call& call) { return handler(backend_, call, *request); });
  }

  Backend& backend_;
  Dispatcher& dispatcher_;
};

// Left alone, both libraries write to stderr, which may block, about what clients get wrong.
void RedirectLibraryLogs() {
  gpr_set_log_function(
      [](gpr_log_func_args* line) { Log(LogLevel::kDebug, "gRPC: {}", line->message); });
  google::protobuf::SetLogHandler(
      [](google::protobuf::LogLevel level, const char*, int, const std::string& message) {
        Log(level == google::protobuf::LOGLEVEL_FATAL ? LogLevel::kError : LogLevel::kDebug,
            "protobuf: {}", message);
      });
}

class Service final : public GrpcService {
 public:
  explicit Service(Backend& backend)
      : dispatcher_(backend, connections_),
        profiler_(backend, dispatcher_),
        health_(v1::Profiler::service_full_name(),
                [&backend] { return IsRecording(backend.recorder); }) {}

  Status Build() {
    RedirectLibraryLogs();
    // Never undone: the library's own shutdown can wait 10 s for a poll to time out.
    grpc_init();
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ResourceQuota quota;
    quota.SetMaxThreads(kMaxThreads).Resize(kMaxBufferedBytes);
    grpc::ServerBuilder builder;
    builder.RegisterService(&profiler_)
        .RegisterService(&health_)
        .SetResourceQuota(quota)
        .SetMaxReceiveMessageSize(kMaxRequestBytes)
        // gRPC would inflate a compressed request in full before it looked at the size.
        .SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false)
        .SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false)
        .AddChannelArgument(GRPC_ARG_MAX_CONCURRENT_STREAMS, kMaxCallsPerConnection)
        .AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdleConnectionMs)
        // A client may ping as often as it likes while it waits for a window.
        .AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0)
        .AddChannelArgument(GRPC_ARG_ENABLE_CHANNELZ, 0);
    server_ = builder.BuildAndStart();
    if (!server_) return Error{Code::kInternal, "cannot start the gRPC server"};
    return {};
  }

  Status Serve(UniqueFd socket, Peer peer) override {
    if (!connections_.Add(socket.get(), std::move(peer))) {
      return Error{Code::kResourceExhausted, "too many connections like it are open"};
    }
#ifdef __SANITIZE_THREAD__
    // gRPC closes the socket unseen, so the number's next owner would seem to race with this
    // thread.
    __sanitizer_syscall_pre_impl_close(socket.get());
#endif
    grpc::AddInsecureChannelFromFd(server_.get(), socket.Release());
    return {};
  }

  void Shutdown() override {
    dispatcher_.Stop();
    health_.Stop();
    server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  void DisconnectAll() override { connections_.DisconnectAll(); }

 private:
  Connections connections_;
  Dispatcher dispatcher_;
  Profiler profiler_;
  HealthService health_;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

Result<std::unique_ptr<GrpcService>> GrpcService::Start(Backend& backend) {
  auto service = std::make_unique<Service>(backend);
  PROFD_TRY(service->Build());
  return service;
}

}  // namespace profd
