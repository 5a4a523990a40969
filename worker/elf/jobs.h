// The Inspector's parsers, which run in the worker.
#pragma once

#include <span>
#include <string_view>

#include "worker/sandbox/worker.h"

namespace profd {

// Each takes one ELF file.
// A string for DecodeIdentity, and then the bytes for DecodeRuntimeExports.
inline constexpr std::string_view kIdentifyJob = "identify";
inline constexpr std::string_view kUnwindRulesJob = "rules";  // A RuleTable.

// To be passed to WorkerMain, along with those of other stages.
std::span<const WorkerJob> BinaryJobs();

}  // namespace profd
