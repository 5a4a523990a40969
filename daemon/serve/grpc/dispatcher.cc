#include "daemon/serve/grpc/dispatcher.h"

#include <grpc/grpc.h>

#include <exception>

#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/query/status_codes.h"

namespace profd {
namespace {

// Printable line by line. It travels in a header, percent-encoded, and clients accept 8 KiB.
std::string StatusMessage(const Error& error) {
  constexpr size_t kLongest = 1500;
  std::string message;
  for (const std::string_view line :
       Split(std::string_view(error.message).substr(0, kLongest), '\n')) {
    message += (message.empty() ? "" : "\n") + Printable(line);
  }
  return message;
}

Error Stopping() { return {Code::kUnavailable, "profd is stopping; try again once it is back"}; }

class GrpcCall final : public Call {
 public:
  GrpcCall(grpc::ServerContext& context, const Dispatcher::Writer& write,
           const Connection& connection, Caller caller, const std::atomic<bool>& stopping)
      : context_(context),
        write_(write),
        connection_(connection),
        caller_(std::move(caller)),
        stopping_(stopping) {}

  const Caller& caller() const override { return caller_; }
  bool cancelled() const override { return stopping_ || context_.IsCancelled(); }

  Status Send(const google::protobuf::Message& message) override {
    if (stopping_) return Stopping();
    return write_(message) ? Status() : CallCancelled();
  }

  // ServerContext::TryCancel could not say why.
  void Cancel(const Error& reason) override {
    const auto code = static_cast<grpc_status_code>(CanonicalCodeOf(reason.code).number);
    grpc_call_cancel_with_status(context_.c_call(), code, StatusMessage(reason).c_str(), nullptr);
  }

  void Disconnect() override { connection_.Disconnect(); }

 private:
  grpc::ServerContext& context_;
  const Dispatcher::Writer& write_;
  const Connection& connection_;
  const Caller caller_;
  const std::atomic<bool>& stopping_;
};

}  // namespace

grpc::Status Dispatcher::Dispatch(std::string_view method, Role role, grpc::ServerContext& context,
                                  const Writer& write,
                                  const std::function<Status(Call&)>& handler) {
  Status status = Run(method, role, context, write, handler);
  if (!status.ok() && status.error().code == Code::kCancelled) {
    if (stopping_) {
      status = Stopping();
    } else if (context.deadline() <= std::chrono::system_clock::now()) {
      status = Error{Code::kDeadlineExceeded, "the call's deadline passed"};
    }
  }
  const CanonicalCode code = status.ok() ? CanonicalCode{.number = grpc::OK, .name = "OK"}
                                         : CanonicalCodeOf(status.error().code);
  backend_.service.Update(
      [&](ServiceFacts& facts) { ++facts.calls[{std::string(method), std::string(code.name)}]; });
  if (status.ok()) return grpc::Status::OK;
  const bool our_fault = code.number == grpc::INTERNAL || code.number == grpc::DATA_LOSS;
  Log(our_fault ? LogLevel::kError : LogLevel::kDebug, "{} ended with {}: {}", method, code.name,
      status.error().message);
  return {code.number, StatusMessage(status.error())};
}

Status Dispatcher::Run(std::string_view method, Role role, grpc::ServerContext& context,
                       const Writer& write, const std::function<Status(Call&)>& handler) {
  constexpr std::string_view kScheme = "fd:";
  const std::string peer = context.peer();
  const auto fd =
      peer.starts_with(kScheme) ? ParseInteger<int>(peer.substr(kScheme.size())) : std::nullopt;
  const std::optional<Connection> connection = connections_.Find(fd.value_or(-1));
  // gRPC keeps a descriptor open while a call uses it. Should one be reused all the same, its
  // calls were cancelled first: asking after the look-up keeps them from another's identity.
  if (stopping_ || context.IsCancelled()) return CallCancelled();
  if (!connection) return Error{Code::kInternal, "cannot tell who is calling from " + peer};

  const auto config = backend_.config.Get();
  GrpcCall call(context, write, *connection, Identify(connection->peer, config->server.tls),
                stopping_);
  if (Status allowed = Authorize(connection->peer, config->server.tls, role); !allowed.ok()) {
    Audit(call.caller().name, fmt::format("was refused {}: {}", method, allowed.error().message));
    return allowed;
  }
  // A lack of memory or threads should cost one call, and not the recording.
  try {
    return handler(call);
  } catch (const std::bad_alloc&) {
    return Error{Code::kResourceExhausted, "profd ran out of memory; ask for a shorter window"};
  } catch (const std::exception& exception) {
    return Error{Code::kInternal, exception.what()};
  }
}

}  // namespace profd
