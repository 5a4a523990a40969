// The API's calls to one daemon, with deadlines and with errors that name their remedy.
#pragma once

#include <memory>
#include <optional>

#include "client/target.h"
#include "lib/base/sink.h"
#include "profd/v1/capture.pb.h"
#include "profd/v1/snapshot.pb.h"
#include "profd/v1/status.pb.h"
#include "profd/v1/summary.pb.h"

namespace profd::client {

// The daemon watches the command for as long as this lives, which the connection must outlast.
struct CommandWatch {
  uint64_t id = 0;
  std::shared_ptr<void> call;
};

class Connection {
 public:
  // It connects at the first call. Without a timeout, each kind of call has its own.
  Connection(Target target, std::optional<Nanos> timeout);
  ~Connection();

  const Target& target() const { return target_; }

  Result<v1::GetStatusResponse> GetStatus();
  Result<v1::SummarizeResponse> Summarize(const v1::SummarizeRequest& request);
  Result<v1::CreateCaptureResponse> CreateCapture(const v1::CreateCaptureRequest& request);
  Result<v1::ListCapturesResponse> ListCaptures(const v1::ListCapturesRequest& request);
  Status DeleteCapture(const std::string& id);
  Result<CommandWatch> WatchCommand(int pid);

  // These two succeed only if the bytes match the summary's size and checksum.
  Result<v1::SnapshotSummary> Snapshot(const v1::SnapshotRequest& request, Sink& sink);
  Result<v1::SnapshotSummary> DownloadCapture(const v1::DownloadCaptureRequest& request,
                                              Sink& sink);

  Status DownloadSymbols(const v1::DownloadSymbolsRequest& request, Sink& sink);

 private:
  struct Channel;
  class Call;

  Target target_;
  std::optional<Nanos> timeout_;
  std::unique_ptr<Channel> channel_;
};

}  // namespace profd::client
