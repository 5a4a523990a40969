#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"

namespace profd {

inline constexpr int kMaxCpus = 8192;

// "0-3,8" as sorted numbers without repeats.
Result<std::vector<int>> ParseCpuList(std::string_view text);
std::string FormatCpuList(const std::vector<int>& sorted_cpus);

}  // namespace profd
