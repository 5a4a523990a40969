// A window in any output format.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/sink.h"
#include "buffer/window.h"

namespace profd {

class Symbolizer;

enum class ExportFormat : uint8_t { kPerf, kPerfPipe, kPprof, kFolded, kHtml, kBundle };

struct ExportRequest {
  ExportFormat format = ExportFormat::kPerf;
  // Without `events`, perf.data, pprof and the bundle hold all events, and the others the first.
  Filter filter;
  std::map<std::string, std::string> labels;
};

struct ExportResult {
  uint64_t samples = 0;
  std::vector<StoredBinary> binaries;  // Of a perf.data: each that a frame lies in, once.
  std::vector<std::string> warnings;   // Printable. Holes are not repeated here.
};

// Checks the filter, then writes the window to the sink. Blocks as the sink does.
Result<ExportResult> Export(const Window& window, const WindowFacts& facts,
                            const ExportRequest& request, Symbolizer& symbolizer, Sink& sink);

}  // namespace profd
