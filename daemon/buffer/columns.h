// Columns of integers, laid out so that zstd's entropy coder does well on them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "base/bytes.h"
#include "base/result.h"

namespace profd {

// Varints whose first, second and later bytes go to separate streams: the noisy low bits of a
// number then do not blur the statistics of its predictable high bits.
inline constexpr size_t kStreamsPerColumn = 3;

class ColumnWriter {
 public:
  // Writes ahead of each stream's end, since a branch on the length would often be mispredicted.
  void Put(uint64_t value) {
    if (room_-- == 0) MakeRoom();
    uint64_t present = 1;
#pragma GCC unroll 3
    for (size_t i = 0; i < kStreamsPerColumn; ++i, value >>= 7) {
      const uint64_t more = value >= 0x80;
      streams_[i][sizes_[i]] = static_cast<char>(value | more << 7);
      sizes_[i] += std::exchange(present, more);
    }
    if (value != 0) [[unlikely]]
      PutRest(value);
  }
  // The same bytes, for a column in which the branch is nearly always right.
  void PutSmall(uint64_t value) {
    if (value >= 0x80 || room_ == 0) [[unlikely]]
      return Put(value);
    --room_;
    streams_[0][sizes_[0]++] = static_cast<char>(value);
  }
  void PutSigned(int64_t value) { Put(ZigZag(value)); }

  // For a column of records instead of integers, which uses the first stream.
  void Append(std::string_view bytes, size_t stream = 0);

  std::string_view stream(size_t index) const { return {streams_[index].data(), sizes_[index]}; }
  size_t capacity() const;

 private:
  void MakeRoom();
  void PutRest(uint64_t value);

  std::array<std::string, kStreamsPerColumn> streams_;
  std::array<size_t, kStreamsPerColumn> sizes_{};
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

// Whether every column was read exactly to its end.
bool FullyRead(std::span<const ColumnReader> columns);

}  // namespace profd
