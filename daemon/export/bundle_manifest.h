// A bundle's manifest.json. docs/symbols.md lists its fields.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "buffer/window.h"
#include "config/config.h"

namespace profd {

struct BundledBinary {
  BinaryKind kind = BinaryKind::kUnknown;
  std::string path;
  std::string build_id;  // Raw bytes, as in perf.data.
  bool derived_build_id = false;
  std::string file;  // Where its symbols are in the bundle; empty if there are none.
  uint32_t symbols = 0;
};

std::string BundleManifest(const Window& window, const WindowFacts& facts, const Labels& labels,
                           uint64_t samples, const std::vector<BundledBinary>& binaries);

}  // namespace profd
