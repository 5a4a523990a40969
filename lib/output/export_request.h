#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <set>
#include "lib/recording/filter.h"

namespace profd {

enum class ExportFormat : uint8_t { kPerf, kPerfPipe, kPprof, kFolded, kHtml, kBundle };

struct ExportRequest {
  ExportFormat format = ExportFormat::kPerf;
  // Without `events`, perf.data, pprof and the bundle hold all events, and the others the first.
  Filter filter;
  std::map<std::string, std::string> labels;
  std::string capture_id;  // Empty unless it is of a capture.
  std::string note;
  std::set<std::string> derive_build_ids;  // Keys of tables.
};

// What the file is of, beside its host, window and labels. Printable.
std::vector<std::string> DescribeRequest(const ExportRequest& request);

// The profctl command that it amounts to, for a file's reader. Printable.
std::vector<std::string> CommandLineOf(const ExportRequest& request);

}  // namespace profd
