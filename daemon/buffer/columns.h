// Columns of integers, laid out so that zstd's entropy coder does well on them.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "base/bytes.h"
#include "base/result.h"

namespace profd {

// Varints whose first, second and later bytes go to separate streams: the noisy low bits of a
// number then do not blur the statistics of its predictable high bits.
inline constexpr size_t kStreamsPerColumn = 3;

struct ColumnWriter {
  std::array<std::string, kStreamsPerColumn> streams;

  void Put(uint64_t value) {
    for (size_t i = 0; i < 2; ++i, value >>= 7) {
      if (value < 0x80) return streams[i].push_back(static_cast<char>(value));
      streams[i].push_back(static_cast<char>(value | 0x80));
    }
    PutVarint(streams[2], value);
  }
  void PutSigned(int64_t value) { Put(ZigZag(value)); }

  // For a column of records instead of integers.
  std::string& records() { return streams[0]; }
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
