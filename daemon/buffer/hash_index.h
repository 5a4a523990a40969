#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "base/prefetch.h"

namespace profd {

// Two numbers for each 64-bit hash. Interning a stack is bound by cache misses, so unlike the
// library's tables this one keeps an entry in one cache line, and can fetch it ahead of its use.
class HashIndex {
 public:
  struct Entry {
    uint64_t hash = 0;  // 0 in an empty place.
    uint32_t first = 0;
    uint32_t second = 0;
  };

  void Prefetch(uint64_t hash) const { profd::Prefetch(&entries_[hash >> shift_]); }

  // Null if absent. Entries move at the next Add.
  Entry* Find(uint64_t hash) {
    Entry& entry = PlaceOf(hash | 1);
    return entry.hash != 0 ? &entry : nullptr;
  }

  // The hash must be absent.
  Entry& Add(uint64_t hash, uint32_t first, uint32_t second) {
    if (++size_ > entries_.size() / 4 * 3) Grow();
    return PlaceOf(hash | 1) = {hash | 1, first, second};
  }

  size_t bytes() const { return entries_.size() * sizeof(Entry); }

 private:
  static constexpr int kFirstBits = 6;

  Entry& PlaceOf(uint64_t hash) {
    size_t place = hash >> shift_;
    while (entries_[place].hash != 0 && entries_[place].hash != hash) {
      place = (place + 1) & (entries_.size() - 1);
    }
    return entries_[place];
  }

  void Grow() {
    --shift_;
    for (const Entry& entry : std::exchange(entries_, std::vector<Entry>(2 * entries_.size()))) {
      if (entry.hash != 0) PlaceOf(entry.hash) = entry;
    }
  }

  std::vector<Entry> entries_ = std::vector<Entry>(size_t{1} << kFirstBits);
  int shift_ = 64 - kFirstBits;
  size_t size_ = 0;
};

}  // namespace profd
