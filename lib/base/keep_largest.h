#pragma once

#include <algorithm>
#include <functional>
#include <vector>

namespace profd {

// Leaves the largest first, and equal ones in their order. Returns how many it dropped.
template <typename T, typename Size>
size_t KeepLargest(std::vector<T>& items, size_t most, Size size) {
  std::ranges::stable_sort(items, std::greater(), size);
  const size_t all = items.size();
  items.resize(std::min(all, most));
  return all - items.size();
}

}  // namespace profd
