// Gathers a file's unwind rules from several sources. For the worker only.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "worker/elf/elf_file.h"
#include "worker/elf/rule_table.h"

namespace profd {

// Rules by virtual address. Each source is a layer, which only fills the gaps of earlier ones.
class RuleMap {
 public:
  struct Range {
    uint64_t start;
    uint64_t end;
  };

  uint32_t NumberOf(const PackedRule& rule);
  // Touching new memory is much of the cost, so a layer had better not move as it grows.
  void Expect(size_t rows);
  void Add(uint64_t start, uint64_t end, uint32_t rule) {
    if (end <= start || end - start > INT32_MAX) return;
    const auto size = static_cast<uint32_t>(end - start);
    RuleSpan* last = layer_.empty() ? nullptr : &layer_.back();
    if (last && last->end() == start && last->rule == rule && last->size <= INT32_MAX) {
      last->size += size;
    } else {
      layer_.push_back({start, size, rule});
    }
  }
  template <typename Rule, uint32_t = Rule::kMachine>
  void Add(uint64_t start, uint64_t end, const Rule& rule) {
    Add(start, end, NumberOf(Pack(rule)));
  }
  void EndLayer();

  // By the ended layers.
  template <typename Rule>
  Rule At(uint64_t address) const {
    const PackedRule* rule = PackedAt(address);
    return rule != nullptr ? std::bit_cast<Rule>(*rule) : Rule();
  }

  // The parts of `range` that no ended layer covers.
  std::vector<Range> Gaps(Range range) const;

  // A RuleTable of the file's executable segments.
  Result<std::string> Encode(const ElfFile& file) &&;

 private:
  const PackedRule* PackedAt(uint64_t address) const;

  boost::unordered_flat_map<PackedRule, uint32_t> numbers_;
  std::vector<PackedRule> rules_;
  std::vector<RuleSpan> spans_;  // Sorted and disjoint.
  std::vector<RuleSpan> layer_;
};

}  // namespace profd
