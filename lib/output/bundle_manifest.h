// A bundle's manifest.json. docs/formats.md lists its fields.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/output/export_request.h"
#include "lib/recording/window.h"
#include "profd/v1/explain.pb.h"

namespace profd {

struct BundledBinary {
  BinaryKind kind = BinaryKind::kUnknown;
  std::string path;
  std::string build_id;  // Raw bytes.
  bool derived_build_id = false;
  std::string perf_build_id;  // What perf.data and .debug/ have for it.
  std::string file;           // Where its symbols are in the bundle; empty if there are none.
  uint32_t symbols = 0;
};

struct BundleContents {
  uint64_t samples = 0;
  std::vector<BundledBinary> binaries;
  std::vector<std::string> warnings;  // Printable.
  std::span<const v1::Finding> findings;
};

std::string BundleManifest(const Window& window, const WindowFacts& facts,
                           const ExportRequest& request, const BundleContents& contents);

}  // namespace profd
