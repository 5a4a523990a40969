#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <utility>
#include <vector>

#include "lib/base/prefetch.h"

namespace profd {

// Two numbers for each 64-bit hash. Interning a stack is bound by cache misses and mispredicted
// branches. So unlike the library's tables this one can fetch an entry ahead of its use, and mostly
// searches one cache line, without a branch.
class HashIndex {
 public:
  struct Entry {
    uint32_t first = 0;
    uint32_t second = 0;
  };

  void Prefetch(uint64_t hash) const {
    const Line* line = &lines_[hash >> shift_];
    profd::Prefetch(line);
    // From here on, so many lines are full that searches often go on to the next.
    if (size_ > capacity() / 3) profd::Prefetch(line + 1);
  }

  // Null if absent. Entries move at the next Add.
  [[gnu::always_inline]] Entry* Find(uint64_t hash) {
    for (size_t at = hash >> shift_;; at = (at + 1) & last_) {
      Line& line = lines_[at];
      const unsigned matches = line.Matches(hash | 1);
      if ((matches == 0) & line.full()) [[unlikely]]
        continue;
      return matches != 0 ? &line.entries[std::countr_zero(matches)] : nullptr;
    }
  }

  // The hash must be absent.
  Entry& Add(uint64_t hash, uint32_t first, uint32_t second) {
    if (++size_ > capacity() / 4 * 3) MoveTo(Lines(2 * lines_.size()));
    return Place(hash | 1, {first, second});
  }

  size_t bytes() const { return lines_.size() * sizeof(Line); }
  bool nearly_full() const { return size_ > capacity() / 3 * 2; }

  // Moves into the larger storage of a finished table, if that one needed it.
  void Inherit(HashIndex& finished) {
    if (finished.bytes() <= bytes() || finished.size_ < finished.capacity() / 3) return;
    std::ranges::fill(finished.lines_, Line());
    MoveTo(std::move(finished.lines_));
  }

 private:
  static constexpr size_t kInLine = 4;
  static constexpr int kFirstBits = 4;

  struct alignas(64) Line {
    std::array<uint64_t, kInLine> hashes{};  // Filled in order; 0 in an empty place.
    std::array<Entry, kInLine> entries;

    bool full() const { return hashes.back() != 0; }
    [[gnu::always_inline]] unsigned Matches(uint64_t hash) const {
      unsigned matches = 0;
#pragma GCC unroll 4
      for (size_t i = 0; i < kInLine; ++i) matches |= unsigned{hashes[i] == hash} << i;
      return matches;
    }
  };
  // Not in huge pages: on a host short of memory, faulting one in may wait for compaction.
  using Lines = std::vector<Line>;

  size_t capacity() const { return (last_ + 1) * kInLine; }

  Entry& Place(uint64_t hash, Entry entry) {
    size_t at = hash >> shift_;
    while (lines_[at].full()) at = (at + 1) & last_;
    Line& line = lines_[at];
    const int place = std::countr_zero(line.Matches(0));
    line.hashes[place] = hash;
    return line.entries[place] = entry;
  }

  [[gnu::noinline]] void MoveTo(Lines empty) {
    shift_ = 64 - std::countr_zero(empty.size());
    last_ = empty.size() - 1;
    for (const Line& line : std::exchange(lines_, std::move(empty))) {
      for (size_t i = 0; i < kInLine && line.hashes[i] != 0; ++i) {
        Place(line.hashes[i], line.entries[i]);
      }
    }
  }

  Lines lines_ = Lines(size_t{1} << kFirstBits);
  size_t last_ = lines_.size() - 1;
  int shift_ = 64 - kFirstBits;
  size_t size_ = 0;
};

}  // namespace profd
