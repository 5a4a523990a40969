#include "daemon/serve/http/remote_backend.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "profd/v1/profiler.grpc.pb.h"

namespace profd {
namespace {

// The first call finds out a dead host. One that answers it may still be slow to save a capture,
// since an alert is usually about its being overloaded, and giving up would cancel the capture.
constexpr std::chrono::seconds kStatusTimeout{10};
constexpr std::chrono::seconds kCaptureTimeout{60};

// Only the codes that decide what becomes of an alert are told apart.
Code CodeOf(grpc::StatusCode code) {
  switch (code) {
    case grpc::OUT_OF_RANGE:
      return Code::kOutOfRange;
    case grpc::INVALID_ARGUMENT:
    case grpc::UNIMPLEMENTED:
      return Code::kInvalidArgument;
    case grpc::PERMISSION_DENIED:
    case grpc::UNAUTHENTICATED:
      return Code::kPermissionDenied;
    default:
      return Code::kUnavailable;
  }
}

using Stub = v1::Profiler::Stub;

template <typename Request, typename Response>
Result<Response> Call(Stub& stub,
                      grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&, Response*),
                      const Request& request, std::chrono::seconds timeout,
                      const std::stop_token& stop) {
  grpc::ClientContext context;
  const std::stop_callback cancel(stop, [&] { context.TryCancel(); });
  context.set_deadline(std::chrono::system_clock::now() + timeout);
  Response response;
  const grpc::Status status = (stub.*method)(&context, request, &response);
  if (!status.ok()) return Error{CodeOf(status.error_code()), Printable(status.error_message())};
  return response;
}

Result<std::string> ReadPem(const std::string& path, std::string_view key) {
  Result<std::string> text = ReadFile(path, kMiB);
  if (!text.ok()) return Error{Code::kUnavailable, text.error().Within(key).message};
  // gRPC takes an empty CA to mean the system's, and an empty key to mean none.
  if (text->empty()) return Error{Code::kUnavailable, std::string(key) + ": " + path + " is empty"};
  return text;
}

}  // namespace

Result<HttpBackend> ConnectToPeer(const std::string& address, const AlertsConfig::Forward& forward,
                                  const std::stop_token& stop) {
  grpc::SslCredentialsOptions tls;
  PROFD_ASSIGN(tls.pem_root_certs, ReadPem(forward.ca, "alerts.forward.tls.ca"));
  PROFD_ASSIGN(tls.pem_cert_chain, ReadPem(forward.cert, "alerts.forward.tls.cert"));
  PROFD_ASSIGN(tls.pem_private_key, ReadPem(forward.key, "alerts.forward.tls.key"));
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);  // No back-off left from earlier tries.
  const std::shared_ptr<Stub> stub = v1::Profiler::NewStub(
      grpc::CreateCustomChannel("dns:///" + address, grpc::SslCredentials(tls), arguments));
  return HttpBackend{.get_status =
                         [stub, stop] {
                           return Call(*stub, &Stub::GetStatus, v1::GetStatusRequest(),
                                       kStatusTimeout, stop);
                         },
                     .create_capture =
                         [stub, stop](const v1::CreateCaptureRequest& request, const std::string&) {
                           return Call(*stub, &Stub::CreateCapture, request, kCaptureTimeout, stop);
                         }};
}

}  // namespace profd
