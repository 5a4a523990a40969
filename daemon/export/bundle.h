// A window as a .tar.zst from which stock perf, on any machine, names every frame.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/sink.h"
#include "buffer/window.h"
#include "config/config.h"
#include "export/perf_data.h"
#include "symbols/symbolizer.h"

namespace profd {

struct BundleOptions {
  std::vector<std::string> command_line;  // As in PerfDataOptions.
  Labels labels;                          // For manifest.json.
  // Writes report.html, which is held in memory unless it calls ExpectSize first.
  std::function<Status(Sink&)> write_report;
};

// Streams perf.data, .debug/, report.html and manifest.json.
Result<PerfDataResult> WriteBundle(const Window& window, const WindowFacts& facts,
                                   const Filter& filter, Symbolizer& symbolizer,
                                   const BundleOptions& options, Sink& sink);

}  // namespace profd
