#include "support/api/client.h"

#include <google/protobuf/text_format.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "lib/base/file.h"
#include "support/check.h"

namespace profd::test {
namespace {

std::unique_ptr<v1::Profiler::Stub> Connect(
    const std::string& target, const std::shared_ptr<grpc::ChannelCredentials>& credentials,
    int window) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  arguments.SetInt(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, window);
  return v1::Profiler::NewStub(grpc::CreateCustomChannel(target, credentials, arguments));
}

void Limit(grpc::ClientContext& context, Nanos limit = kMinute) {
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::nanoseconds(limit));
}

}  // namespace

ApiClient::ApiClient(const Daemon& daemon, int window)
    : stub_(Connect("unix:" + daemon.socket(), grpc::InsecureChannelCredentials(), window)) {}

ApiClient::ApiClient(int port, const std::string& ca, const Certificate& certificate) {
  grpc::SslCredentialsOptions tls{.pem_root_certs = Must(ReadFile(ca))};
  if (!certificate.cert.empty()) {
    tls.pem_cert_chain = Must(ReadFile(certificate.cert));
    tls.pem_private_key = Must(ReadFile(certificate.key));
  }
  stub_ = Connect("ipv4:127.0.0.1:" + std::to_string(port), grpc::SslCredentials(tls), 16 * 1024);
}

grpc::Status ApiClient::TryStatus() const {
  grpc::ClientContext context;
  Limit(context);
  v1::GetStatusResponse response;
  return stub_->GetStatus(&context, {}, &response);
}

v1::GetStatusResponse ApiClient::Status() const {
  grpc::ClientContext context;
  Limit(context);
  v1::GetStatusResponse response;
  const grpc::Status status = stub_->GetStatus(&context, {}, &response);
  if (!status.ok()) throw std::runtime_error("GetStatus: " + status.error_message());
  return response;
}

grpc::Status ApiClient::Delete(const std::string& capture) const {
  grpc::ClientContext context;
  Limit(context);
  v1::DeleteCaptureRequest request;
  request.set_id(capture);
  v1::DeleteCaptureResponse response;
  return stub_->DeleteCapture(&context, request, &response);
}

v1::SnapshotRequest SnapshotRequestOf(const std::string& text) {
  v1::SnapshotRequest request;
  if (!google::protobuf::TextFormat::ParseFromString(text, &request)) {
    throw std::runtime_error("not a SnapshotRequest: " + text);
  }
  return request;
}

SnapshotCall::SnapshotCall(const ApiClient& client, const std::string& request, Nanos limit) {
  Limit(context_, limit);
  reader_ = client.stub().Snapshot(&context_, SnapshotRequestOf(request));
}

bool SnapshotCall::ReadOne() {
  v1::SnapshotResponse response;
  if (!reader_->Read(&response)) return false;
  parts += response.has_header() ? 'h' : response.has_chunk() ? 'c' : 's';
  if (response.has_header()) header = response.header();
  if (response.has_summary()) summary = response.summary();
  bytes += response.chunk();
  return true;
}

grpc::Status SnapshotCall::Finish() {
  while (ReadOne()) continue;
  return reader_->Finish();
}

LargeSnapshot RecordSeveralChunks(const Daemon& daemon) {
  constexpr uint64_t kEnough = 600 * 1024;
  const ApiClient client(daemon);
  const Child load({WorkloadPath("tall_stack")});
  const std::string request =
      "window { last { seconds: 600 } } filter { pids: " + std::to_string(load.pid()) + " } ";
  const bool enough = Eventually([&] {
    Sleep(300 * kMillisecond);
    SnapshotCall call(client, request);
    return call.Finish().ok() && call.bytes.size() >= kEnough;
  });
  if (!enough) throw std::runtime_error("too few samples were recorded");
  return {load.pid(), request};
}

}  // namespace profd::test
