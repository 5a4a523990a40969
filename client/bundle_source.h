#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "client/source.h"
#include "lib/query/kept_recording.h"

namespace profd::client {

class BundleSource final : public Source {
 public:
  // "-" is standard input. Errors name the file.
  static Result<std::shared_ptr<BundleSource>> Open(const std::string& path);
  BundleSource(std::string name, KeptRecording recording)
      : name_(std::move(name)), recording_(std::move(recording)) {}

  const std::string& name() const { return name_; }
  const Window& window() const { return recording_.whole.window; }

  // The same bundle, whose queries end early when the token stops.
  std::unique_ptr<BundleSource> StoppedBy(std::stop_token stop) const;

  Status CheckAccess() override { return {}; }
  Result<v1::SummarizeResponse> Summarize(const v1::SummarizeRequest& request) override;
  Result<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) override;
  Result<v1::Sheet> Browse(const v1::BrowseRequest& request) override;
  Result<v1::SnapshotSummary> Snapshot(const v1::SnapshotRequest& request, Sink& sink) override;
  Status DownloadSymbols(const v1::DownloadSymbolsRequest& request, Sink& sink) override;

  // A diff of the request's window in `source`, with this bundle as the baseline. Thread-safe.
  Result<v1::SummarizeResponse> DiffOf(Source& source, const v1::SummarizeRequest& request) const;

 private:
  template <typename T>
  Result<T> Explained(Result<T> result) const;

  std::string name_;
  KeptRecording recording_;
  bool kernel_downloaded_ = false;
};

}  // namespace profd::client
