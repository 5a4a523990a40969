#include "worker/elf/rule_map.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace profd {
namespace {

// Where spans overlap, the one that starts first wins.
void SortAndSeparate(std::vector<RuleSpan>& spans) {
  const auto misplaced = [](const RuleSpan& a, const RuleSpan& b) { return a.end() > b.start; };
  if (std::ranges::adjacent_find(spans, misplaced) == spans.end()) return;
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

// Writes the parts of `spans` within the segment, by file offset. `out` may be where `spans` begin.
template <typename Output>
Output ToFileOffsets(const std::vector<RuleSpan>& spans, const ElfFile& file,
                     const GElf_Phdr& segment, Output out) {
  const uint64_t limit =
      segment.p_vaddr + file.BytesAtOffset(segment.p_offset, segment.p_filesz).size();
  for (auto span = FirstEndingAfter(spans, segment.p_vaddr);
       span != spans.end() && span->start < limit; ++span) {
    const uint64_t start = std::max(span->start, segment.p_vaddr);
    const uint64_t end = std::min(span->end(), limit);
    if (start >= end) continue;
    *out++ = RuleSpan{start - segment.p_vaddr + segment.p_offset,
                      static_cast<uint32_t>(end - start), span->rule};
  }
  return out;
}

}  // namespace

uint32_t RuleMap::NumberOf(const PackedRule& rule) {
  const auto [entry, is_new] = numbers_.try_emplace(rule, rules_.size());
  if (is_new) rules_.push_back(rule);
  return entry->second;
}

void RuleMap::Expect(size_t rows) {
  constexpr size_t kMostReserved = 1 << 21;
  layer_.reserve(std::min(rows, kMostReserved));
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

const PackedRule* RuleMap::PackedAt(uint64_t address) const {
  const auto span = FirstEndingAfter(spans_, address);
  return span != spans_.end() && span->start <= address ? &rules_[span->rule] : nullptr;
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

Result<std::string> RuleMap::Encode(const ElfFile& file) && {
  std::vector<GElf_Phdr> code = file.segments();
  std::erase_if(code, [](const GElf_Phdr& segment) { return !IsCodeSegment(segment); });
  if (code.size() == 1) {
    spans_.erase(ToFileOffsets(spans_, file, code[0], spans_.begin()), spans_.end());
  } else {
    const std::vector<RuleSpan> by_address = std::exchange(spans_, {});
    for (const GElf_Phdr& segment : code) {
      ToFileOffsets(by_address, file, segment, std::back_inserter(spans_));
    }
  }
  SortAndSeparate(spans_);
  return EncodeRuleTable(file.header().e_machine, spans_, rules_);
}

}  // namespace profd
