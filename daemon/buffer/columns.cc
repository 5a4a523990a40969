#include "buffer/columns.h"

#include <vector>

#include "base/compress.h"
#include "base/units.h"

namespace profd {
namespace {

constexpr size_t kLargestUnpacked = 256 * kMiB;

}  // namespace

void ColumnWriter::MakeRoom() {
  constexpr size_t kIntegers = 128;
  constexpr size_t kLongestRest = 8;
  for (size_t i = 0; i < kStreamsPerColumn; ++i) {
    const size_t needed = sizes_[i] + kIntegers * (i + 1 == kStreamsPerColumn ? kLongestRest : 1);
    if (streams_[i].size() < needed) streams_[i].resize(needed + needed / 2);
  }
  room_ = kIntegers - 1;
}

void ColumnWriter::PutRest(uint64_t value) {
  for (; value != 0; value >>= 7) {
    streams_.back()[sizes_.back()++] = static_cast<char>(value >= 0x80 ? value | 0x80 : value);
  }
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
  if (!reader.ok()) return Error{Code::kDataLoss, "a block's columns are damaged"};
  return {};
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
