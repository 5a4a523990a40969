// The answer of DownloadSymbols: one table, as a file for perf's build-id cache.
#pragma once

#include <string>

#include "lib/base/sink.h"
#include "lib/symbols/symbolizer.h"
#include "profd/v1/snapshot.pb.h"

namespace profd {

struct SymbolDownload {
  TablePtr table;
  std::string build_id;  // Raw bytes; empty for the kernel.

  static Result<SymbolDownload> Find(Symbolizer& symbolizer,
                                     const v1::DownloadSymbolsRequest& request);
  Status WriteTo(Sink& sink) const;
};

}  // namespace profd
