// The API's calls to one daemon, with deadlines and with errors that name their remedy.
#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "client/source.h"
#include "client/target.h"
#include "profd/v1/capture.pb.h"
#include "profd/v1/status.pb.h"

namespace profd::client {

// The daemon watches the command for as long as this lives, which the connection must outlast.
struct CommandWatch {
  uint64_t id = 0;
  std::shared_ptr<void> call;
};

inline constexpr int kMostListedCaptures = 1'000'000;

class Connection final : public Source {
 public:
  // It connects at the first call. Without a timeout, each kind of call has its own. Calls are
  // cancelled when the token stops.
  Connection(Target target, std::optional<Nanos> timeout, std::stop_token stop = {});
  ~Connection() override;

  const Target& target() const { return target_; }

  Result<v1::GetStatusResponse> GetStatus();
  Status CheckAccess() override;
  Result<v1::SummarizeResponse> Summarize(const v1::SummarizeRequest& request) override;
  Result<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) override;
  Result<v1::Sheet> Browse(const v1::BrowseRequest& request) override;
  Result<v1::CreateCaptureResponse> CreateCapture(const v1::CreateCaptureRequest& request);
  // As many pages as it takes.
  Result<v1::ListCapturesResponse> ListCaptures(v1::ListCapturesRequest request, int limit);
  Status DeleteCapture(const std::string& id);
  Result<CommandWatch> WatchCommand(int pid);

  // These two succeed only if the bytes match the summary's size and checksum.
  Result<v1::SnapshotSummary> Snapshot(const v1::SnapshotRequest& request, Sink& sink) override;
  Result<v1::SnapshotSummary> DownloadCapture(const v1::DownloadCaptureRequest& request,
                                              Sink& sink);

  Status DownloadSymbols(const v1::DownloadSymbolsRequest& request, Sink& sink) override;

 private:
  struct Channel;
  class Call;

  // An older daemon ignores the fields that it does not know, and so would answer another question.
  Status RequireRevision(std::string_view new_option);

  Target target_;
  std::optional<Nanos> timeout_;
  std::stop_token stop_;
  std::unique_ptr<Channel> channel_;
};

}  // namespace profd::client
