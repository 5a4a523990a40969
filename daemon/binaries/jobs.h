// The Inspector's parsers, which run in the worker.
#pragma once

#include <span>
#include <string_view>

#include "worker/worker.h"

namespace profd {

// Each takes one ELF file.
inline constexpr std::string_view kIdentifyJob = "identify";  // An IdOrigin byte, then the ID.
inline constexpr std::string_view kUnwindRulesJob = "rules";  // A RuleTable.

inline constexpr size_t kMaxBuildIdBytes = 64;

// To be passed to WorkerMain, along with those of other stages.
std::span<const WorkerJob> BinaryJobs();

}  // namespace profd
