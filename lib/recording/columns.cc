#include "lib/recording/columns.h"

#include <vector>

#include "lib/base/compress.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr size_t kLargestUnpacked = 256 * kMiB;

Error DamagedColumns() { return {Code::kDataLoss, "a block's columns are damaged"}; }

}  // namespace

void ColumnWriter::MakeRoom(size_t integers) {
  constexpr size_t kLongestRest = 8;
  for (size_t i = 0; i < kStreamsPerColumn; ++i) {
    const size_t needed = sizes_[i] + integers * (i + 1 == kStreamsPerColumn ? kLongestRest : 1);
    if (streams_[i].size() < needed) streams_[i].resize(needed + needed / 2);
  }
  room_ = integers;
}

void ColumnWriter::PutAll(std::span<const uint64_t> values) {
  MakeRoom(values.size());
  room_ = 0;
  // Copies, which stay in registers. Members would be read again after each byte.
  const Starts streams = starts();
  Sizes sizes = sizes_;
  uint64_t all_bits = 0;
  char* first_byte = streams[0] + sizes[0];
#pragma GCC unroll 4
  for (const uint64_t value : values) {
    all_bits |= value;
    *first_byte++ = static_cast<char>(value);
  }
  if (all_bits < 0x80) {
    sizes[0] += values.size();
  } else {
    for (const uint64_t value : values) Write(value, streams, sizes);
  }
  sizes_ = sizes;
}

void ColumnWriter::Append(std::string_view bytes, size_t stream) {
  streams_[stream].resize(sizes_[stream]);
  streams_[stream] += bytes;
  sizes_[stream] += bytes.size();
  room_ = 0;
}

size_t ColumnWriter::capacity() const {
  size_t bytes = 0;
  for (const std::string& stream : streams_) bytes += stream.capacity();
  return bytes;
}

std::string PackColumns(std::span<const ColumnWriter> columns) {
  std::string sizes;
  std::vector<std::string_view> parts(1);
  for (const ColumnWriter& column : columns) {
    for (size_t i = 0; i < kStreamsPerColumn; ++i) {
      const std::string_view stream = column.stream(i);
      PutVarint(sizes, stream.size());
      if (!stream.empty()) parts.push_back(stream);
    }
  }
  parts[0] = sizes;
  return parts.size() == 1 ? std::string() : Compress(parts);
}

Status UnpackColumns(std::string_view packed, std::string& storage,
                     std::span<ColumnReader> columns) {
  if (packed.empty()) return {};
  PROFD_ASSIGN(storage, Decompress(packed, kLargestUnpacked));
  ByteReader reader(storage);
  std::vector<uint64_t> sizes(columns.size() * kStreamsPerColumn);
  for (uint64_t& size : sizes) size = reader.Varint();
  auto size = sizes.begin();
  for (ColumnReader& column : columns) {
    for (ByteReader& stream : column.streams) stream = ByteReader(reader.Bytes(*size++));
  }
  if (!reader.ok()) return DamagedColumns();
  return {};
}

Result<std::string> UnpackFirstRecords(std::string_view packed, size_t columns) {
  if (packed.empty()) return std::string();
  constexpr size_t kLongestVarint = 10;
  const size_t streams = columns * kStreamsPerColumn;
  PROFD_ASSIGN(const std::string head, DecompressStart(packed, streams * kLongestVarint));
  ByteReader sizes(head);
  const uint64_t size = sizes.Varint();
  for (size_t i = 1; i < streams; ++i) sizes.Varint();
  if (!sizes.ok() || size > kLargestUnpacked) return DamagedColumns();

  const size_t begin = head.size() - sizes.rest().size();
  PROFD_ASSIGN(std::string start, DecompressStart(packed, begin + size));
  if (start.size() != begin + size) return DamagedColumns();
  start.erase(0, begin);
  return start;
}

bool FullyRead(std::span<const ColumnReader> columns) {
  for (const ColumnReader& column : columns) {
    for (const ByteReader& stream : column.streams) {
      if (!stream.ok() || !stream.empty()) return false;
    }
  }
  return true;
}

}  // namespace profd
