#pragma once

#include "lib/base/sink.h"
#include "profd/v1/browse.pb.h"
#include "profd/v1/explain.pb.h"
#include "profd/v1/snapshot.pb.h"
#include "profd/v1/summary.pb.h"

namespace profd::client {

// What answers the API's queries: a daemon, or a bundle in this process.
class Source {
 public:
  virtual ~Source() = default;

  virtual Status CheckAccess() = 0;
  virtual Result<v1::SummarizeResponse> Summarize(const v1::SummarizeRequest& request) = 0;
  virtual Result<v1::ExplainResponse> Explain(const v1::ExplainRequest& request) = 0;
  virtual Result<v1::Sheet> Browse(const v1::BrowseRequest& request) = 0;
  virtual Result<v1::SnapshotSummary> Snapshot(const v1::SnapshotRequest& request, Sink& sink) = 0;
  virtual Status DownloadSymbols(const v1::DownloadSymbolsRequest& request, Sink& sink) = 0;
};

}  // namespace profd::client
