#include "lib/base/cpu_list.h"

#include <fmt/core.h>

#include <set>

#include "lib/base/text.h"

namespace profd {

Result<std::vector<int>> ParseCpuList(std::string_view text) {
  std::set<int> cpus;
  for (const std::string_view range : Split(Trim(text), ',')) {
    const size_t dash = range.find('-');
    const auto first = ParseInteger<int>(Trim(range.substr(0, dash)));
    const auto last =
        dash == std::string_view::npos ? first : ParseInteger<int>(Trim(range.substr(dash + 1)));
    if (!first || !last || *first > *last || *last >= kMaxCpus) {
      return Error{Code::kInvalidArgument,
                   fmt::format("\"{}\" is not a CPU or a range of CPUs below {}; write a list such "
                               "as 0-3,8",
                               Printable(range), kMaxCpus)};
    }
    for (int cpu = *first; cpu <= *last; ++cpu) cpus.insert(cpu);
  }
  return std::vector<int>(cpus.begin(), cpus.end());
}

std::string FormatCpuList(const std::vector<int>& sorted_cpus) {
  std::string text;
  for (size_t first = 0; first < sorted_cpus.size();) {
    size_t last = first;
    while (last + 1 < sorted_cpus.size() && sorted_cpus[last + 1] == sorted_cpus[last] + 1) ++last;
    text += fmt::format("{}{}", text.empty() ? "" : ",", sorted_cpus[first]);
    if (last > first) text += fmt::format("-{}", sorted_cpus[last]);
    first = last + 1;
  }
  return text;
}

}  // namespace profd
