#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace profd {

// Folds the 128-bit product, so that every input bit reaches every output bit.
inline uint64_t MixBits(uint64_t a, uint64_t b) {
  const __uint128_t product = static_cast<__uint128_t>(a) * b;
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

// Hashes a struct of integers that has no padding and a multiple of 8 bytes.
struct WordsHash {
  using is_avalanching = void;  // Tells Boost's tables not to mix again.

  template <typename T>
    requires(std::has_unique_object_representations_v<T> && sizeof(T) % 8 == 0)
  size_t operator()(const T& key) const {
    uint64_t words[sizeof(T) / sizeof(uint64_t)];
    std::memcpy(words, &key, sizeof key);
    uint64_t hash = 0x2545f4914f6cdd1d;
    for (const uint64_t word : words) hash = MixBits(hash ^ word, 0x9e3779b97f4a7c15);
    return hash;
  }
};

// The memory of an open-addressing table, without what its elements point to.
template <typename Table>
size_t TableBytes(const Table& table) {
  return table.bucket_count() * (sizeof(typename Table::value_type) + 1);
}

}  // namespace profd
