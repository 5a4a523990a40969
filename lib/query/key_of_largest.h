#pragma once

#include <algorithm>
#include <map>

namespace profd {

// The first, if several are equal. `values` must not be empty.
template <typename Key, typename Value>
const Key& KeyOfLargest(const std::map<Key, Value>& values) {
  return std::ranges::max_element(values, {}, &std::pair<const Key, Value>::second)->first;
}

}  // namespace profd
