#include "binaries/rule_table.h"

#include <algorithm>
#include <numeric>

#include "base/bytes.h"
#include "base/hot_code.h"
#include "base/prefetch.h"
#include "base/sha256.h"

namespace profd {
namespace {

constexpr uint32_t kVersion = 1;
constexpr uint64_t kBucketBytes = 512;
constexpr uint32_t kMaxRowBytesInBucket = 8 * kBucketBytes;

struct Header {
  uint32_t version = kVersion;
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

bool IsValid(const UnwindRule& rule) {
  using Kind = UnwindRule::Kind;
  return rule.kind <= Kind::kUnusable && rule.base < kRegisterCount &&
         rule.index <= kRegisterCount &&
         (rule.kind != Kind::kReturnInRegister || rule.operand < kRegisterCount);
}

Error TooLarge() { return {Code::kResourceExhausted, "its unwind rules take over 16 MiB"}; }

}  // namespace

Result<std::string> EncodeRuleTable(std::span<const RuleSpan> spans,
                                    std::span<const UnwindRule> rules) {
  Header header{.rule_count = static_cast<uint32_t>(rules.size() + 1)};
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
  PutRaw(out, UnwindRule{});  // Number 0, for the gaps.
  std::vector<uint32_t> number(rules.size());
  for (uint32_t rank = 0; rank < by_use.size(); ++rank) {
    number[by_use[rank]] = rank + 1;
    PutRaw(out, rules[by_use[rank]]);
  }

  std::string rows;
  uint64_t at = header.first_bucket * kBucketBytes;
  const auto cover = [&](uint64_t end, uint32_t rule) {
    while (at < end) {
      if (at % kBucketBytes == 0) PutRaw(out, static_cast<uint32_t>(rows.size()));
      const uint64_t length = std::min(end - at, kBucketBytes - at % kBucketBytes);
      PutVarint(rows, length);
      PutVarint(rows, rule);
      at += length;
    }
  };
  for (const RuleSpan& span : spans) {
    cover(span.start, 0);
    cover(span.end(), number[span.rule]);
  }
  PutRaw(out, static_cast<uint32_t>(rows.size()));
  if (out.size() + rows.size() > kMaxRuleTableBytes) return TooLarge();
  return out + rows;
}

Result<RuleTable> RuleTable::Parse(std::string bytes) {
  const Error malformed{Code::kDataLoss, "the worker returned a malformed table"};
  ByteReader reader(bytes);
  const auto header = reader.Raw<Header>();
  if (header.version != kVersion || header.bucket_count > bytes.size()) return malformed;
  for (uint32_t i = 0; i < header.rule_count && reader.ok(); ++i) {
    if (!IsValid(reader.Raw<UnwindRule>())) return malformed;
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
  table.first_bucket_ = header.first_bucket;
  table.bucket_count_ = static_cast<uint32_t>(header.bucket_count);
  table.rule_count_ = header.rule_count;
  Sha256 hash;  // No file can be made to collide with another's.
  hash.Add(bytes);
  table.id_ = Load<uint64_t>(hash.Finish(), 0);
  table.bytes_ = std::move(bytes);
  return table;
}

PROFD_HOT void RuleTable::FetchAhead(uint64_t file_offset) const {
  const uint64_t bucket = file_offset / kBucketBytes - first_bucket_;
  if (bucket >= bucket_count_) return;
  Prefetch(bytes_.data() + sizeof(Header));
  Prefetch(bytes_.data() + index_at_ + bucket * sizeof(uint32_t));
}

PROFD_HOT UnwindRule RuleTable::Find(uint64_t file_offset) const {
  const uint64_t bucket = file_offset / kBucketBytes - first_bucket_;
  if (bucket >= bucket_count_) return {};
  const auto [begin, end] =
      Load<std::array<uint32_t, 2>>(bytes_, index_at_ + bucket * sizeof(uint32_t));
  ByteReader rows({bytes_.data() + rows_at_ + begin, end - begin});
  for (uint64_t left = file_offset % kBucketBytes; !rows.empty();) {
    const uint64_t length = rows.Varint();
    const uint64_t rule = rows.Varint();
    if (left < length) {
      if (rule >= rule_count_) return {};
      return Load<UnwindRule>(bytes_, sizeof(Header) + rule * sizeof(UnwindRule));
    }
    left -= length;
  }
  return {};
}

}  // namespace profd
