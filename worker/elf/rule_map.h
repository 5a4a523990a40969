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

  uint32_t NumberOf(const UnwindRule& rule);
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
  void Add(uint64_t start, uint64_t end, const UnwindRule& rule) {
    Add(start, end, NumberOf(rule));
  }
  void EndLayer();

  // The parts of `range` that no ended layer covers.
  std::vector<Range> Gaps(Range range) const;

  // A RuleTable of the file's executable segments.
  Result<std::string> Encode(const ElfFile& file) &&;

 private:
  struct HashRule {
    size_t operator()(const UnwindRule& rule) const {
      return std::hash<std::string_view>()({reinterpret_cast<const char*>(&rule), sizeof rule});
    }
  };

  boost::unordered_flat_map<UnwindRule, uint32_t, HashRule> numbers_;
  std::vector<UnwindRule> rules_;
  std::vector<RuleSpan> spans_;  // Sorted and disjoint.
  std::vector<RuleSpan> layer_;
};

// The sources, best first.
bool AddGoRules(const ElfFile& file, RuleMap& map);  // False unless the file has Go's own table.
void AddEhFrameRules(const ElfFile& file, RuleMap& map);
void AddDebugFrameRules(const ElfFile& file, RuleMap& map);
void AddStubRules(const ElfFile& file, RuleMap& map);
void AddMuslRules(const ElfFile& file, RuleMap& map);

}  // namespace profd
