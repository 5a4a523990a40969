// A window in any output format.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/sink.h"
#include "buffer/window.h"

namespace profd {

class SymbolSource;

enum class ExportFormat : uint8_t { kPerf, kPerfPipe, kPprof, kFolded, kHtml, kBundle };

struct ExportRequest {
  ExportFormat format = ExportFormat::kPerf;
  // Without `events`, perf.data, pprof and the bundle hold all events, and the others the first.
  Filter filter;
  std::map<std::string, std::string> labels;
};

struct ExportResult {
  uint64_t samples = 0;
  std::vector<StoredBinary> binaries;  // Each that a frame lies in, once.
  std::vector<std::string> warnings;   // Printable. Holes are not repeated here.
};

// Checks the filter, then writes the window to the sink. Thread-safe; blocks as the sink does.
// With null `symbols`, frames have no function names.
Result<ExportResult> Export(const Window& window, const WindowFacts& facts,
                            const ExportRequest& request, SymbolSource* symbols, Sink& sink);

}  // namespace profd
