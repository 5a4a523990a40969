#include "buffer/columns.h"

#include <vector>

#include "base/compress.h"
#include "base/units.h"

namespace profd {
namespace {

constexpr size_t kLargestUnpacked = 256 * kMiB;

}  // namespace

std::string PackColumns(std::span<const ColumnWriter> columns) {
  std::string sizes;
  std::vector<std::string_view> parts(1);
  for (const ColumnWriter& column : columns) {
    for (const std::string& stream : column.streams) {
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
