// A window as a perf.data file.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/sink.h"
#include "buffer/window.h"

namespace profd {

// A file to show in place of a frame's own mapping.
struct SubstituteMapping {
  std::string path;
  std::string build_id;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
};

struct PerfDataOptions {
  bool pipe = false;
  std::vector<std::string> command_line;  // perf shows it in the header; labels go here.
  // Asked about anonymous and memfd mappings, so that a bundle can name JIT code. It must give
  // the same answer each time. May be empty.
  std::function<std::optional<SubstituteMapping>(const StoredProcess&, const StoredBinary&,
                                                 const Placement&)>
      substitute;
};

struct PerfDataResult {
  uint64_t samples = 0;
  std::vector<StoredBinary> binaries;  // Each that a frame lies in, once, up to about 80,000.
};

// The window is read twice, first for the size, so the bytes can be streamed in file order.
Result<PerfDataResult> WritePerfData(const Window& window, const WindowFacts& facts,
                                     const Filter& filter, const PerfDataOptions& options,
                                     Sink& sink);

}  // namespace profd
