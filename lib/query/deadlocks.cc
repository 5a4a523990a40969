#include "lib/query/deadlocks.h"

#include <algorithm>
#include <set>

namespace profd {

std::vector<std::vector<int32_t>> FindCycles(const std::map<int32_t, int32_t>& holders) {
  std::vector<std::vector<int32_t>> cycles;
  std::set<int32_t> visited;
  for (const auto& [start, unused] : holders) {
    std::vector<int32_t> path;
    int32_t tid = start;
    for (; holders.contains(tid) && visited.insert(tid).second; tid = holders.at(tid)) {
      path.push_back(tid);
    }
    path.erase(path.begin(), std::ranges::find(path, tid));
    if (path.empty()) continue;
    std::ranges::rotate(path, std::ranges::min_element(path));
    cycles.push_back(std::move(path));
  }
  return cycles;
}

}  // namespace profd
