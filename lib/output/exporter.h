// A window in any output format.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/sink.h"
#include "lib/output/export_request.h"
#include "lib/output/perf_data.h"
#include "lib/recording/window.h"
#include "profd/v1/explain.pb.h"

namespace profd {

struct ExportResult {
  uint64_t samples = 0;
  std::vector<ShownBinary> binaries;  // Of a perf.data: each that a frame lies in, once.
  std::vector<std::string> warnings;  // Printable. Holes are not repeated here.
  std::vector<v1::Finding> findings;  // Of a bundle.
};

// Checks the filter, then writes the window to the sink. Blocks as the sink does. What the result
// covers is WithLostNames(facts, symbolizer.lacking()).
Result<ExportResult> Export(const Window& window, const WindowFacts& facts,
                            const ExportRequest& request, Symbolizer& symbolizer, Sink& sink);

}  // namespace profd
