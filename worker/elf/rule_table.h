// One file's unwind rules by file offset, at about 3 bytes a row.
//
//   Header
//   PackedRule[rule_count]   distinct rules, the most used first
//   u32[bucket_count + 1]    where the rows of each 512 bytes of code begin
//   rows                     varint length, varint rule; a bucket's rows cover it from its start
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/result.h"
#include "lib/base/units.h"
#include "worker/elf/rule_arm64.h"
#include "worker/elf/rule_x86_64.h"

namespace profd {

inline constexpr uint64_t kMaxRuleTableBytes = 16 * kMiB;

// The UnwindRule of any architecture. A table says whose rules it has, by ELF's number.
using PackedRule = std::array<uint64_t, 2>;

template <typename Rule>
PackedRule Pack(const Rule& rule) {
  return std::bit_cast<PackedRule>(rule);
}

struct RuleSpan {
  uint64_t start = 0;
  uint32_t size = 0;
  uint32_t rule = 0;

  uint64_t end() const { return start + size; }
};

// `spans` are file offsets, sorted and disjoint, and refer to `rules`.
Result<std::string> EncodeRuleTable(uint32_t machine, std::span<const RuleSpan> spans,
                                    std::span<const PackedRule> rules);

class RuleTable {
 public:
  RuleTable() = default;  // Knows nothing about any offset.

  // Whatever bytes this accepts, Find stays within them and takes bounded time.
  static Result<RuleTable> Parse(std::string bytes);

  uint32_t machine() const { return machine_; }

  template <typename Rule>  // That machine's.
  Rule Find(uint64_t file_offset) const {
    const std::optional<PackedRule> rule = FindPacked(file_offset);
    return rule ? std::bit_cast<Rule>(*rule) : Rule();
  }
  void FetchAhead(uint64_t file_offset) const;  // Starts on the cache misses of a Find.

  uint64_t id() const { return id_; }  // Derived from the content.
  size_t bytes() const { return bytes_.size(); }

 private:
  std::optional<PackedRule> FindPacked(uint64_t file_offset) const;

  std::string bytes_;
  uint32_t machine_ = 0;
  uint64_t id_ = 0;
  uint64_t first_bucket_ = 0;
  uint32_t bucket_count_ = 0;
  uint32_t rule_count_ = 0;
  size_t index_at_ = 0;
  size_t rows_at_ = 0;
};

}  // namespace profd
