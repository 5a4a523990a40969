// A window as a perf.data file.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <set>
#include "lib/base/sink.h"
#include "lib/output/perf_jit.h"
#include "lib/recording/window.h"

namespace profd {

struct PerfDataOptions {
  bool pipe = false;
  std::vector<std::string> command_line;   // perf shows it in the header.
  bool jit_files = false;                  // Whether the reader will get the result's JIT files.
  std::set<std::string> derive_build_ids;  // As in ExportRequest.
};

struct ShownBinary {
  StoredBinary binary;
  std::string build_id;  // In the file: its own, or one derived from it.
};

struct PerfDataResult {
  uint64_t samples = 0;
  std::vector<ShownBinary> binaries;  // Each that a frame lies in, once, up to about 80,000.
  std::vector<JitFile> jit_files;
  std::vector<std::string> warnings;  // Printable. Those of the symbolizer are not repeated.
};

// The symbolizer's, and then the result's own.
std::vector<std::string> AllWarnings(const PerfDataResult& result, const Symbolizer& symbolizer);

// The window is read twice, first for the size, so the bytes can be streamed in file order.
Result<PerfDataResult> WritePerfData(const Window& window, const WindowFacts& facts,
                                     const Filter& filter, const PerfDataOptions& options,
                                     Symbolizer& symbolizer, Sink& sink);

}  // namespace profd
