#pragma once

#include <cstddef>
#include <vector>

namespace profd {

// Moves `items` into the larger storage of `finished`, which held at most `needed` of them. Storage
// that was mostly unused is left to be freed, so that a burst's tables do not last for ever.
template <typename T>
void InheritStorage(std::vector<T>& items, std::vector<T>& finished, size_t needed) {
  if (finished.capacity() <= items.capacity() || needed < finished.capacity() / 3) return;
  finished.assign(items.begin(), items.end());
  items.swap(finished);
}

}  // namespace profd
