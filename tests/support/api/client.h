// A gRPC client with none of profctl's manners: it sends what it is given, and reads when told to.
#pragma once

#include <grpcpp/client_context.h>

#include <memory>
#include <string>

#include "profd/v1/profiler.grpc.pb.h"
#include "support/certificates.h"
#include "support/daemon.h"

namespace profd::test {

// Each has a connection of its own.
class ApiClient {
 public:
  // The daemon can send `window` bytes of a stream ahead of the reader.
  explicit ApiClient(const Daemon& daemon, int window = 16 * 1024);
  // Over TLS to 127.0.0.1. An empty certificate is none.
  ApiClient(int port, const std::string& ca, const Certificate& certificate);

  v1::Profiler::Stub& stub() const { return *stub_; }

  grpc::Status TryStatus() const;
  v1::GetStatusResponse Status() const;  // Must succeed.
  grpc::Status Delete(const std::string& capture) const;

 private:
  std::unique_ptr<v1::Profiler::Stub> stub_;
};

// `text` is in protobuf's text format.
v1::SnapshotRequest SnapshotRequestOf(const std::string& text);

class SnapshotCall {
 public:
  SnapshotCall(const ApiClient& client, const std::string& request, Nanos limit = 2 * kMinute);

  bool ReadOne();
  grpc::Status Finish();  // Reads the rest.
  void Cancel() { context_.TryCancel(); }

  // What has arrived. `parts` has an h, c or s for each header, chunk and summary.
  std::string parts;
  v1::SnapshotHeader header;
  std::string bytes;
  v1::SnapshotSummary summary;

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReader<v1::SnapshotResponse>> reader_;
};

// Daemon settings for tests that need few samples or none, and for RecordSeveralChunks.
inline const Argv kLightSampling = {"sampling.frequency=99", "sampling.stacks=fp"};
inline const Argv kFramePointers = {"sampling.stacks=fp"};

struct LargeSnapshot {
  int pid = 0;          // Of the process that it holds.
  std::string request;  // For SnapshotCall.
};

// Runs a load until its perf.data takes three chunks or more, so that a slow reader holds it up.
LargeSnapshot RecordSeveralChunks(const Daemon& daemon);

}  // namespace profd::test
