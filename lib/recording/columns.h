// Columns of integers, laid out so that zstd's entropy coder does well on them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "lib/base/bytes.h"
#include "lib/base/result.h"

namespace profd {

// Varints whose first, second and later bytes go to separate streams: the noisy low bits of a
// number then do not blur the statistics of its predictable high bits.
inline constexpr size_t kStreamsPerColumn = 3;

class ColumnWriter {
 public:
  void Put(uint64_t value) {
    if (room_ == 0) MakeRoom(kLeastRoom);
    --room_;
    Write(value, starts(), sizes_);
  }
  void PutSigned(int64_t value) { Put(ZigZag(value)); }
  // The same bytes as a Put for each, several times as fast.
  void PutAll(std::span<const uint64_t> values);

  // For a column of records instead of integers, which uses the first stream.
  void Append(std::string_view bytes, size_t stream = 0);

  std::string_view stream(size_t index) const { return {streams_[index].data(), sizes_[index]}; }
  size_t capacity() const;

 private:
  using Starts = std::array<char*, kStreamsPerColumn>;
  using Sizes = std::array<size_t, kStreamsPerColumn>;
  static constexpr size_t kLeastRoom = 128;

  // Writes ahead of each stream's end, since a branch on the length would often be mispredicted.
  [[gnu::always_inline]] static void Write(uint64_t value, const Starts& starts, Sizes& sizes) {
    uint64_t present = 1;
#pragma GCC unroll 3
    for (size_t i = 0; i < kStreamsPerColumn; ++i, value >>= 7) {
      const uint64_t more = value >= 0x80;
      starts[i][sizes[i]] = static_cast<char>(value | more << 7);
      sizes[i] += std::exchange(present, more);
    }
    for (; value != 0; value >>= 7) [[unlikely]] {
      starts.back()[sizes.back()++] = static_cast<char>(value >= 0x80 ? value | 0x80 : value);
    }
  }
  Starts starts() { return {streams_[0].data(), streams_[1].data(), streams_[2].data()}; }
  void MakeRoom(size_t integers);

  std::array<std::string, kStreamsPerColumn> streams_;
  Sizes sizes_{};
  size_t room_ = 0;  // For this many integers.
};

struct ColumnReader {
  std::array<ByteReader, kStreamsPerColumn> streams;

  uint64_t Get() {
    const uint64_t first = streams[0].Raw<uint8_t>();
    if (first < 0x80) return first;
    const uint64_t second = streams[1].Raw<uint8_t>();
    const uint64_t low = (first & 0x7f) | (second & 0x7f) << 7;
    return second < 0x80 ? low : low | streams[2].Varint() << 14;
  }
  int64_t GetSigned() { return UnZigZag(Get()); }
  ByteReader& records() { return streams[0]; }
};

// Empty if every column is.
std::string PackColumns(std::span<const ColumnWriter> columns);

// The readers point into `storage`.
Status UnpackColumns(std::string_view packed, std::string& storage,
                     std::span<ColumnReader> columns);

// The records of the first column. Decompresses little more than those.
Result<std::string> UnpackFirstRecords(std::string_view packed, size_t columns);

// Whether every column was read exactly to its end.
bool FullyRead(std::span<const ColumnReader> columns);

}  // namespace profd
