#include "lib/output/bundle_index.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/bytes.h"
#include "lib/base/compress.h"
#include "lib/base/text.h"
#include "lib/output/excerpt.h"
#include "lib/query/convert.h"
#include "lib/recording/sample_codec.h"
#include "lib/recording/wait_codec.h"
#include "lib/symbols/table_format.h"

namespace profd {
namespace {

constexpr uint64_t kLargestRecording = kGiB;
constexpr uint64_t kLargestFile = 32 * kMiB;      // Other than a table.
constexpr uint64_t kLargestUnpacked = 32 * kMiB;  // A segment's dictionary, or a block's samples.
constexpr uint64_t kLargestNotes = 8 * kMiB;
constexpr uint64_t kMostFiles = 100'000;
constexpr uint64_t kMostHoles = 1'000'000;
constexpr size_t kMostWiderFilters = 8;  // Each may cost a reader a table of all stacks.

// Keeps all arithmetic on times far from overflow.
bool IsPlausible(Nanos time) {
  constexpr Nanos kYear = 365 * kDay;
  return time > -10 * kYear && time < 130 * kYear;
}

bool IsPlausible(Nanos begin, Nanos end, Nanos wall_offset) {
  return IsPlausible(wall_offset) && IsPlausible(end) && begin <= end &&
         IsPlausible(std::max(begin, -kNever / 2) + wall_offset) && IsPlausible(end + wall_offset);
}

bool IsPlausible(const Window& window) {
  Nanos covered = 0;
  for (const SegmentRef& ref : window.segments) {
    if (ref.begin < covered || ref.end < window.begin || ref.end > window.end ||
        !IsPlausible(ref.begin, ref.end, ref.wall_offset) || !IsPlausible(ref.run_started)) {
      return false;
    }
    covered = ref.end;
  }
  return !window.segments.empty() && window.begin < window.end &&
         IsPlausible(window.begin, window.end, window.wall_offset);
}

void PutFilter(std::string& out, const Filter& filter) {
  PutString(out, ToProto(filter).SerializeAsString());
  PutVarint(out, filter.command);
  const auto within =
      std::span(filter.within).last(std::min(filter.within.size(), kMostWiderFilters));
  PutVarint(out, within.size());
  for (const Filter& wider : within) PutString(out, ToProto(wider).SerializeAsString());
}

Result<Filter> DecodeFilter(ByteReader& in) {
  const auto decode_message = [&] {
    v1::Filter message;
    if (!message.ParseFromString(std::string(in.String()))) in.Fail();
    return FromProto(message);
  };
  PROFD_ASSIGN(Filter filter, decode_message());
  filter.command = in.Varint();
  for (size_t left = in.Index(kMostWiderFilters + 1); left > 0 && in.ok(); --left) {
    PROFD_ASSIGN(filter.within.emplace_back(), decode_message());
  }
  return filter;
}

}  // namespace

std::string EncodeBundleIndex(const BundleIndex& index) {
  std::string out;
  const Window& window = index.window;
  PutString(out, window.boot_id);
  for (const Nanos time : {window.begin, window.end, window.wall_offset}) PutSigned(out, time);
  PutVarint(out, window.segments.size());
  for (size_t i = 0; i < window.segments.size(); ++i) {
    const SegmentRef& ref = window.segments[i];
    for (const Nanos time :
         {ref.begin, ref.end, ref.wall_offset, ref.run_started, index.file_ends[i]}) {
      PutSigned(out, time);
    }
  }
  PutVarint(out, index.tables.size());
  for (const auto& [key, table] : index.tables) {
    PutString(out, key);
    PutVarint(out, (table.has_file ? 1 : 0) | (table.lost ? 2 : 0));
    PutSigned(out, table.checked);
  }
  PutVarint(out, index.labels.size());
  for (const auto& [name, value] : index.labels) {
    PutString(out, name);
    PutString(out, value);
  }
  PutString(out, index.capture_id);
  PutString(out, index.note);
  PutFilter(out, index.filter);

  std::string file = Preamble(kBundleFormat);
  PutFrame(file, out);
  return file;
}

Result<BundleIndex> DecodeBundleIndex(std::string_view bytes) {
  PROFD_TRY(TakePreamble(bytes, kBundleFormat));
  ByteReader in(TakeFrame(bytes).value_or(""));
  BundleIndex index;
  index.window = {std::string(in.String()), in.Signed(), in.Signed(), in.Signed()};
  for (size_t left = in.Index(kMostFiles); left > 0 && in.ok(); --left) {
    index.window.segments.push_back({in.Signed(), in.Signed(), in.Signed(), in.Signed()});
    index.file_ends.push_back(in.Signed());
    if (index.file_ends.back() > index.window.segments.back().end) in.Fail();
  }
  for (size_t left = in.Index(kMostFiles); left > 0 && in.ok(); --left) {
    BundleIndex::Table& table = index.tables[std::string(in.String())];
    const uint64_t flags = in.Varint();
    table = {(flags & 1) != 0, (flags & 2) != 0, in.Signed()};
  }
  for (size_t left = in.Index(kMostFiles); left > 0 && in.ok(); --left) {
    std::string& value = index.labels[std::string(in.String())];
    value = in.String();
  }
  index.capture_id = in.String();
  index.note = in.String();
  Result<Filter> filter = DecodeFilter(in);
  if (!filter.ok() || !in.ok() || !IsPlausible(index.window)) {
    return Error{Code::kDataLoss, "it cannot be decoded"};
  }
  index.filter = *std::move(filter);
  return index;
}

Error TooLarge(std::string_view subject, std::string_view limit) {
  return {Code::kResourceExhausted,
          fmt::format("the bundle is too large: {} more than {}. Take one of a shorter window, or "
                      "with a filter",
                      subject, limit)};
}

Status RecordingLimits::AdmitFile(std::string_view name, uint64_t bytes) {
  const uint64_t largest = name.ends_with(kTableEnding) ? kMaxTableBytes : kLargestFile;
  if (bytes > largest) return TooLarge(Printable(name) + " has", FormatSize(largest));
  if (++files_ > kMostFiles)
    return TooLarge("its recording has", fmt::format("{} files", kMostFiles));
  bytes_ += bytes;
  if (bytes_ > kLargestRecording)
    return TooLarge("its recording has", FormatSize(kLargestRecording));
  return {};
}

Status RecordingLimits::AdmitSegment(const Segment& segment) {
  const auto unpacked = [](const std::string& packed) {
    return packed.empty() ? 0 : std::min(DecompressedSize(packed), kLargestUnpacked + 1);
  };
  uint64_t dictionary_bytes = 0;
  for (const auto& block : segment.blocks) {
    dictionary_bytes += unpacked(block->dictionary);
    const uint64_t wait_bytes = UnpackedWaitBytes(*block);
    if (std::max({dictionary_bytes, unpacked(block->samples), wait_bytes}) > kLargestUnpacked) {
      return TooLarge("a dictionary or a block unpacks to", FormatSize(kLargestUnpacked));
    }
    unpacked_bytes_ += unpacked(block->dictionary) + unpacked(block->samples) + wait_bytes;
    if (block->sample_count > 2 * kMostSamplesInExcerptBlock) {
      return TooLarge("a block has", fmt::format("{} samples", 2 * kMostSamplesInExcerptBlock));
    }
    const size_t packed =
        block->dictionary.size() + block->samples.size() + block->Part(PartTag::kWaits).size();
    if (block->bytes() - packed > kLargestNotes) {
      return TooLarge("a block's notes have", FormatSize(kLargestNotes));
    }
    PROFD_ASSIGN(const Notes notes, DecodeNotes(*block));
    holes_ += notes.holes.size();
    if (holes_ > kMostHoles)
      return TooLarge("its recording has", fmt::format("{} holes", kMostHoles));
  }
  if (unpacked_bytes_ > kLargestRecording) {
    return TooLarge("its recording unpacks to", FormatSize(kLargestRecording));
  }
  return {};
}

}  // namespace profd
