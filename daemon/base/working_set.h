#pragma once

#include <array>
#include <cstdint>
#include <utility>

#include "lib/base/prefetch.h"

namespace profd {

// The memory that a thread read while it was last awake, most of which it will read again. On a
// busy host none of it stays in a cache for 20 ms, and fetching it all at once takes a tenth of the
// time of missing it pointer by pointer. Addresses are only hints, and may dangle.
class WorkingSet {
 public:
  WorkingSet() { lines_.fill(this); }

  [[gnu::always_inline]] void Note(const void* address) {
    lines_[reinterpret_cast<uintptr_t>(address) / kLine * 0x9e3779b97f4a7c15 >> (64 - kBits)] =
        address;
  }

  // Every line of a small object.
  template <typename T>
  [[gnu::always_inline]] void NoteWhole(const T& object) {
    const auto* bytes = reinterpret_cast<const char*>(&object);
#pragma GCC unroll 8
    for (size_t at = 0; at < sizeof object; at += kLine) Note(bytes + at);
    Note(bytes + sizeof object - 1);
  }

  [[gnu::always_inline]] void FetchAndForget() {
    for (size_t at = 0; at < lines_.size(); at += kLine / sizeof(void*)) Prefetch(&lines_[at]);
    for (const void*& line : lines_) Prefetch(std::exchange(line, this));
  }

 private:
  static constexpr size_t kLine = 64;
  static constexpr int kBits = 10;

  std::array<const void*, size_t{1} << kBits> lines_;
};

}  // namespace profd
