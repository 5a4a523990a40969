#include "lib/output/perf_jit.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr size_t kMostAnswers = 500'000;
constexpr uint64_t kFirstJitOffset = 0x1000;
constexpr uint64_t kNamelessOffset = uint64_t{1} << 60;

// In a map of disjoint spans by their ends.
template <typename Spans, typename Point>
auto SpanAt(Spans& spans, Point point) {
  const auto found = spans.upper_bound(point);
  return found != spans.end() && found->second.begin <= point ? found : spans.end();
}

// Adds as much of [begin, end) as is free around the point.
template <typename Spans, typename Point>
auto AddSpan(Spans& spans, Point point, Point begin, Point end) {
  const auto next = spans.upper_bound(point);
  if (next != spans.end()) end = std::min(end, next->second.begin);
  if (next != spans.begin()) begin = std::max(begin, std::prev(next)->first);
  return spans.insert(next, {end, {begin}});
}

JitFile NewJitFile(const std::string& boot_id, const ProcessKey& process) {
  // Another export's file has other offsets, and must not pass for this one.
  const std::string id = DeriveBuildId(fmt::format("{} {}", JitKey(boot_id, process), WallNow()));
  return {
      {{BinaryKind::kAnonymous, fmt::format("/jit/{}/jit-{}", ToHex(id.substr(0, 4)), process.pid)},
       {IdOrigin::kContentHash, id}},
      {.source = SymbolSource::kPerfMap}};
}

}  // namespace

PerfJit::Answer PerfJit::At(const StoredProcess& process, uint64_t address, Nanos time) {
  if (const std::optional<Answer> known = Recall(process.key, address, time)) return *known;
  if (answers_ < kMostAnswers) {
    Learn(process, address, time);
  } else {
    symbolizer_.NoteLost(nameless_, process);
  }
  return Recall(process.key, address, time)
      .value_or(Answer{JitName::Verdict::kLost, &nameless_, {0, address, address + 1, 0}});
}

std::optional<PerfJit::Answer> PerfJit::Recall(const ProcessKey& key, uint64_t address,
                                               Nanos time) const {
  const auto found = processes_.find(key);
  if (found == processes_.end()) return std::nullopt;
  const Process& process = found->second;
  const auto range = SpanAt(process.ranges, address);
  if (range == process.ranges.end()) return std::nullopt;
  const auto period = SpanAt(range->second.periods, time);
  if (period == range->second.periods.end()) return std::nullopt;
  const auto& [begin, verdict, offset] = period->second;
  if (!offset) return Answer{verdict};
  return Answer{verdict,
                process.file ? &process.file->binary : &nameless_,
                {0, range->second.begin, range->first, *offset}};
}

void PerfJit::Learn(const StoredProcess& stored, uint64_t address, Nanos time) {
  ++answers_;
  const auto [entry, added] = processes_.try_emplace(stored.key);
  Process& process = entry->second;
  if (added && with_files_) {
    const TablePtr table = symbolizer_.TableOf(nameless_, stored);
    if (table && table->header().symbols > 0) {
      process.file = NewJitFile(symbolizer_.boot_id(), stored.key);
    }
  }
  const JitName name = symbolizer_.NameJit(stored, address, time);
  if (address >= name.same_until) return;
  auto range = SpanAt(process.ranges, address);
  if (range == process.ranges.end()) {
    range = AddSpan(process.ranges, address, name.same_from, name.same_until);
  }
  const uint64_t begin = range->second.begin;
  Period& period = AddSpan(range->second.periods, time, name.from, name.until)->second;
  period.verdict = name.verdict;
  if (process.file || name.map_misleads) period.file_offset = kNamelessOffset;
  if (process.file && name.function.start <= begin && range->first <= name.function.end) {
    period.file_offset = OffsetOf(process, name.function) + (begin - name.function.start);
  }
}

uint64_t PerfJit::OffsetOf(Process& process, const SymbolTable::Function& function) {
  SymbolList& list = process.file.value().symbols;
  const uint64_t next = list.symbols.empty() ? kFirstJitOffset : list.symbols.back().end;
  const auto [entry, added] =
      process.offsets.try_emplace({function.start, function.end, function.name}, next);
  if (added) {
    list.symbols.push_back({next, next + function.end - function.start, list.Keep(function.name)});
    list.segments = {{0, 0, list.symbols.back().end}};
  }
  return entry->second;
}

std::vector<JitFile> PerfJit::TakeFiles() {
  std::vector<JitFile> files;
  files.reserve(processes_.size());  // Growing would copy them, and their names point into them.
  for (auto& [key, process] : processes_) {
    if (process.file) files.push_back(*std::move(process.file));
  }
  processes_.clear();
  return files;
}

}  // namespace profd
