#include "fuzz/segment_parts.h"

#include <stdexcept>

#include "fuzz/fuzz.h"
#include "lib/recording/columns.h"
#include "lib/recording/segment_file.h"

namespace profd::fuzz {
namespace {

constexpr std::string_view kStreamMark = "<>";
constexpr size_t kMostColumns = 32;

std::string Packed(std::string_view streams) {
  std::vector<ColumnWriter> columns;
  while (!streams.empty() && columns.size() < kMostColumns) {
    ColumnWriter& column = columns.emplace_back();
    for (size_t i = 0; i < kStreamsPerColumn; ++i) column.Append(TakePart(streams, kStreamMark), i);
  }
  return PackColumns(columns);
}

std::string Unpacked(std::string_view packed) {
  // The number of columns is not stored. It is the one with which packing gives the same bytes.
  for (size_t count = 0; count <= kMostColumns; ++count) {
    std::string storage;
    std::vector<ColumnReader> columns(count);
    if (!UnpackColumns(packed, storage, columns).ok()) continue;
    std::string streams;
    for (const ColumnReader& column : columns) {
      for (const ByteReader& stream : column.streams) (streams += stream.rest()) += kStreamMark;
    }
    if (Packed(streams) == packed) return streams;
  }
  throw std::logic_error("this is not a block's columns");
}

}  // namespace

// The header, and then for each block: its span and count, dictionary, samples, notes and execs.
std::string DismantleSegment(const Segment& segment) {
  std::string parts = SerializeHeader(*segment.header);
  for (const auto& block : segment.blocks) {
    std::string numbers;
    PutSigned(numbers, block->end - block->begin);
    PutVarint(numbers, block->sample_count);
    parts = JoinParts({parts, numbers, Unpacked(block->dictionary), Unpacked(block->samples),
                       block->notes, block->Part(PartTag::kExecs)});
  }
  return parts;
}

std::string AssembleSegment(std::string_view parts) {
  const std::string_view header = TakePart(parts);
  std::string file = Preamble(kSegmentFormat);
  PutFrame(file, header);
  for (Nanos begin = ParseHeader(header).value_or({}).begin; !parts.empty();) {
    ByteReader numbers(TakePart(parts));
    const auto end = static_cast<Nanos>(static_cast<uint64_t>(begin) + numbers.Signed());
    PutFrame(file, SerializeBlock({begin,
                                   end,
                                   static_cast<uint32_t>(numbers.Varint()),
                                   Packed(TakePart(parts)),
                                   Packed(TakePart(parts)),
                                   std::string(TakePart(parts)),
                                   {{PartTag::kExecs, std::string(TakePart(parts))}}}));
    begin = end;
  }
  return file;
}

}  // namespace profd::fuzz
