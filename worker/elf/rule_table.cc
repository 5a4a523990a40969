#include "worker/elf/rule_table.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "lib/base/bytes.h"
#include "lib/base/prefetch.h"
#include "lib/base/sha256.h"

namespace profd {
namespace {

constexpr uint64_t kBucketBytes = 512;
constexpr uint32_t kMaxRowBytesInBucket = 8 * kBucketBytes;

struct RuleTableHeader {
  uint32_t machine = 0;
  uint32_t rule_count = 0;
  uint64_t first_bucket = 0;
  uint64_t bucket_count = 0;
};

template <typename T>
T Load(const std::string& bytes, size_t at) {
  T value;
  std::memcpy(&value, bytes.data() + at, sizeof value);
  return value;
}

bool IsValid(uint32_t machine, const PackedRule& rule) {
  return machine == EM_AARCH64 ? std::bit_cast<arm64::UnwindRule>(rule).IsValid()
                               : std::bit_cast<x86_64::UnwindRule>(rule).IsValid();
}

Error TooLarge() { return {Code::kResourceExhausted, "its unwind rules take over 16 MiB"}; }

// Appends a table's index and rows.
class RowWriter {
 public:
  RowWriter(std::string& out, const RuleTableHeader& header, size_t spans)
      : out_(out),
        index_at_(out.size() + sizeof(uint32_t)),
        rows_at_(index_at_ + header.bucket_count * sizeof(uint32_t)),
        at_(header.first_bucket * kBucketBytes) {
    constexpr size_t kUsualRow = 4;
    out.reserve(rows_at_ + (spans + header.bucket_count) * kUsualRow);
    out.resize(rows_at_);
  }

  void CoverTo(uint64_t end, uint32_t rule) {
    while (at_ < end) {
      const uint64_t length = std::min(end - at_, kBucketBytes - at_ % kBucketBytes);
      used_ = Put(Put(used_, length), rule);
      at_ += length;
      if (at_ % kBucketBytes == 0) Finish();
    }
  }

  // Ends the bucket, if it has begun.
  void Finish() {
    if (used_ == 0) return;
    out_.append(bucket_.data(), std::exchange(used_, 0));
    const auto end = static_cast<uint32_t>(out_.size() - rows_at_);
    std::memcpy(&out_[index_at_], &end, sizeof end);
    index_at_ += sizeof end;
  }

 private:
  size_t Put(size_t at, uint64_t varint) {
    for (; varint >= 0x80; varint >>= 7) bucket_[at++] = static_cast<char>(varint | 0x80);
    bucket_[at] = static_cast<char>(varint);
    return at + 1;
  }

  std::string& out_;
  size_t index_at_;  // Of the current bucket's end.
  const size_t rows_at_;
  uint64_t at_;
  std::array<char, kMaxRowBytesInBucket> bucket_{};
  size_t used_ = 0;
};

}  // namespace

Result<std::string> EncodeRuleTable(uint32_t machine, std::span<const RuleSpan> spans,
                                    std::span<const PackedRule> rules) {
  RuleTableHeader header{.machine = machine, .rule_count = static_cast<uint32_t>(rules.size() + 1)};
  if (!spans.empty()) {
    header.first_bucket = spans.front().start / kBucketBytes;
    header.bucket_count = (spans.back().end() - 1) / kBucketBytes + 1 - header.first_bucket;
  }
  if (header.bucket_count > kMaxRuleTableBytes / sizeof(uint32_t)) return TooLarge();

  std::vector<uint32_t> uses(rules.size());
  for (const RuleSpan& span : spans) ++uses[span.rule];
  std::vector<uint32_t> by_use(rules.size());
  std::iota(by_use.begin(), by_use.end(), 0);
  std::ranges::stable_sort(by_use, std::greater(), [&](uint32_t rule) { return uses[rule]; });

  std::string out;
  PutRaw(out, header);
  PutRaw(out, PackedRule{});  // Number 0, for the gaps.
  std::vector<uint32_t> number(rules.size());
  for (uint32_t rank = 0; rank < by_use.size(); ++rank) {
    number[by_use[rank]] = rank + 1;
    PutRaw(out, rules[by_use[rank]]);
  }

  RowWriter rows(out, header, spans.size());
  for (const RuleSpan& span : spans) {
    rows.CoverTo(span.start, 0);
    rows.CoverTo(span.end(), number[span.rule]);
  }
  rows.Finish();
  if (out.size() > kMaxRuleTableBytes) return TooLarge();
  return out;
}

Result<RuleTable> RuleTable::Parse(std::string bytes) {
  const Error malformed{Code::kDataLoss, "the worker returned a malformed table"};
  ByteReader reader(bytes);
  const auto header = reader.Raw<RuleTableHeader>();
  if (!reader.ok() || header.bucket_count > bytes.size()) return malformed;
  for (uint32_t i = 0; i < header.rule_count && reader.ok(); ++i) {
    if (!IsValid(header.machine, reader.Raw<PackedRule>())) return malformed;
  }
  RuleTable table;
  table.index_at_ = bytes.size() - reader.rest().size();
  uint32_t previous = 0;
  for (uint64_t i = 0; i <= header.bucket_count && reader.ok(); ++i) {
    const auto next = reader.Raw<uint32_t>();
    if (next < previous || next - previous > kMaxRowBytesInBucket) return malformed;
    previous = next;
  }
  if (!reader.ok() || previous != reader.rest().size()) return malformed;

  table.rows_at_ = bytes.size() - previous;
  table.machine_ = header.machine;
  table.first_bucket_ = header.first_bucket;
  table.bucket_count_ = static_cast<uint32_t>(header.bucket_count);
  table.rule_count_ = header.rule_count;
  Sha256 hash;  // No file can be made to collide with another's.
  hash.Add(bytes);
  table.id_ = Load<uint64_t>(hash.Finish(), 0);
  table.bytes_ = std::move(bytes);
  return table;
}

void RuleTable::FetchAhead(uint64_t file_offset) const {
  const uint64_t bucket = file_offset / kBucketBytes - first_bucket_;
  if (bucket >= bucket_count_) return;
  Prefetch(bytes_.data() + sizeof(RuleTableHeader));
  Prefetch(bytes_.data() + index_at_ + bucket * sizeof(uint32_t));
}

std::optional<PackedRule> RuleTable::FindPacked(uint64_t file_offset) const {
  const uint64_t bucket = file_offset / kBucketBytes - first_bucket_;
  if (bucket >= bucket_count_) return {};
  const auto [begin, end] =
      Load<std::array<uint32_t, 2>>(bytes_, index_at_ + bucket * sizeof(uint32_t));
  ByteReader rows({bytes_.data() + rows_at_ + begin, end - begin});
  for (uint64_t left = file_offset % kBucketBytes; !rows.empty();) {
    const uint64_t length = rows.Varint();
    const uint64_t rule = rows.Varint();
    if (left < length) {
      if (rule == 0 || rule >= rule_count_) return {};
      return Load<PackedRule>(bytes_, sizeof(RuleTableHeader) + rule * sizeof(PackedRule));
    }
    left -= length;
  }
  return {};
}

}  // namespace profd
