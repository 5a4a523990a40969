#pragma once

namespace profd {

// Starts loading an address, which need not be valid, into the cache.
[[gnu::always_inline]] inline void Prefetch(const void* address) {
  __builtin_prefetch(address);
  // Without this, GCC takes a function that only prefetches for useless and drops calls to it.
  asm volatile("");
}

}  // namespace profd
