#pragma once

#include <cstddef>

namespace profd {

// Starts loading an address, which need not be valid, into the cache.
[[gnu::always_inline]] inline void Prefetch(const void* address) {
  __builtin_prefetch(address);
  // Without this, GCC takes a function that only prefetches for useless and drops calls to it.
  asm volatile("");
}

template <typename T>
[[gnu::always_inline]] inline void PrefetchWhole(const T& object) {
  constexpr size_t kLine = 64;
  const auto* bytes = reinterpret_cast<const char*>(&object);
  for (size_t at = 0; at < sizeof object; at += kLine) Prefetch(bytes + at);
  Prefetch(bytes + sizeof object - 1);
}

}  // namespace profd
