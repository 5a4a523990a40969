#include "binaries/rule_map.h"

#include <algorithm>

namespace profd {
namespace {

// Where spans overlap, the one that starts first wins.
void SortAndSeparate(std::vector<RuleSpan>& spans) {
  if (!std::ranges::is_sorted(spans, {}, &RuleSpan::start)) {
    std::ranges::stable_sort(spans, {}, &RuleSpan::start);
  }
  size_t kept = 0;
  uint64_t covered = 0;
  for (const RuleSpan span : spans) {
    if (span.end() <= covered) continue;
    const uint64_t start = std::max(span.start, covered);
    covered = span.end();
    spans[kept++] = {start, static_cast<uint32_t>(covered - start), span.rule};
  }
  spans.resize(kept);
}

auto FirstEndingAfter(const std::vector<RuleSpan>& spans, uint64_t address) {
  return std::ranges::partition_point(spans,
                                      [&](const RuleSpan& span) { return span.end() <= address; });
}

}  // namespace

uint32_t RuleMap::NumberOf(const UnwindRule& rule) {
  const auto [entry, is_new] = numbers_.try_emplace(rule, rules_.size());
  if (is_new) rules_.push_back(rule);
  return entry->second;
}

void RuleMap::Add(uint64_t start, uint64_t end, uint32_t rule) {
  if (end <= start || end - start > INT32_MAX) return;
  const auto size = static_cast<uint32_t>(end - start);
  RuleSpan* last = layer_.empty() ? nullptr : &layer_.back();
  if (last && last->end() == start && last->rule == rule && last->size <= INT32_MAX) {
    last->size += size;
  } else {
    layer_.push_back({start, size, rule});
  }
}

void RuleMap::EndLayer() {
  SortAndSeparate(layer_);
  if (spans_.empty()) spans_.swap(layer_);
  std::vector<RuleSpan> added;
  for (const RuleSpan& span : layer_) {
    for (const Range gap : Gaps({span.start, span.end()})) {
      added.push_back({gap.start, static_cast<uint32_t>(gap.end - gap.start), span.rule});
    }
  }
  layer_.clear();
  const auto middle = spans_.insert(spans_.end(), added.begin(), added.end());
  std::ranges::inplace_merge(spans_, middle, {}, &RuleSpan::start);
}

std::vector<RuleMap::Range> RuleMap::Gaps(Range range) const {
  std::vector<Range> gaps;
  for (auto span = FirstEndingAfter(spans_, range.start);
       span != spans_.end() && span->start < range.end; ++span) {
    if (span->start > range.start) gaps.push_back({range.start, span->start});
    range.start = span->end();
  }
  if (range.start < range.end) gaps.push_back(range);
  return gaps;
}

Result<std::string> RuleMap::Encode(const ElfFile& file) const {
  std::vector<RuleSpan> by_offset;
  by_offset.reserve(spans_.size());
  for (const GElf_Phdr& segment : file.segments()) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & PF_X) == 0) continue;
    const uint64_t limit =
        segment.p_vaddr + file.BytesAtOffset(segment.p_offset, segment.p_filesz).size();
    for (auto span = FirstEndingAfter(spans_, segment.p_vaddr);
         span != spans_.end() && span->start < limit; ++span) {
      const uint64_t start = std::max(span->start, segment.p_vaddr);
      const uint64_t end = std::min(span->end(), limit);
      if (start >= end) continue;
      by_offset.push_back({start - segment.p_vaddr + segment.p_offset,
                           static_cast<uint32_t>(end - start), span->rule});
    }
  }
  SortAndSeparate(by_offset);
  return EncodeRuleTable(by_offset, rules_);
}

}  // namespace profd
