#include "lib/recording/wait_samples.h"

#include <algorithm>
#include <numeric>

namespace profd {
namespace {

uint32_t FirstPassFrom(const WaitTable& table, Nanos time) {
  return std::ranges::lower_bound(table.passes, time) - table.passes.begin();
}

}  // namespace

WaitSamples::WaitSamples(const Dictionary& dictionary, Nanos begin, Nanos end, Nanos step,
                         uint16_t event)
    : threads_(dictionary.threads),
      table_(dictionary.waits),
      step_(step),
      event_(event),
      next_(FirstPassFrom(table_, begin)),
      end_(FirstPassFrom(table_, end)),
      leads_(end_),
      sums_(end_ + 1) {
  for (uint32_t pass = next_; pass < end_; ++pass) {
    const Nanos time = table_.passes[pass];
    const Nanos to = pass + 1 < end_ ? std::midpoint(time, table_.passes[pass + 1]) : end;
    leads_[pass] = std::min(time - begin, kPassReach);
    sums_[pass + 1] = sums_[pass] + leads_[pass] + std::min(to - time, kPassReach);
    begin = to;
  }
}

void WaitSamples::Take(Nanos until, std::vector<Sample>& samples) {
  constexpr uint32_t kMostPasses = UINT16_MAX;
  constexpr size_t kMostNewSpans = size_t{1} << 17;
  samples.clear();
  const uint32_t first = next_;
  until = std::min(until, next_time() + step_);
  next_ = std::min({FirstPassFrom(table_, until), end_, first + kMostPasses});
  // A crowd of short waits is taken in parts, which bounds the memory.
  if (const size_t crowd = next_span_ + kMostNewSpans; crowd < table_.spans.size()) {
    next_ = std::min(next_, std::max(table_.spans[crowd].first_pass, first + 1));
  }
  for (; next_span_ < table_.spans.size() && table_.spans[next_span_].first_pass < next_;
       ++next_span_) {
    if (table_.spans[next_span_].end_pass > first) open_.push_back(next_span_);
  }
  const auto holders = FindHolders();
  for (const uint32_t index : open_) {
    const WaitSpan& span = table_.spans[index];
    const uint32_t from = std::max(span.first_pass, first);
    const uint32_t end = std::min(span.end_pass, next_);
    const Nanos idle_at = span.since + (span.kind.resting ? 0 : kIdleAfter);
    const bool may_idle = span.kind.awaits_work && !holders.contains(threads_[span.thread].tid);
    const uint32_t idle_from =
        may_idle ? std::min(std::max(FirstPassFrom(table_, idle_at), from), end) : end;
    Add(index, from, idle_from, false, samples);
    Add(index, idle_from, end, true, samples);
  }
  std::erase_if(open_, [&](uint32_t index) { return table_.spans[index].end_pass <= next_; });
  if (!std::ranges::is_sorted(samples, {}, &Sample::time)) {
    std::ranges::stable_sort(samples, {}, &Sample::time);
  }
}

// A thread that holds up another is the likely cause, however little it does.
boost::unordered_flat_set<int32_t> WaitSamples::FindHolders() const {
  boost::unordered_flat_set<int32_t> holders;
  for (const uint32_t index : open_) {
    const WaitSpan& span = table_.spans[index];
    if (span.holder != kNoHolder && !span.kind.awaits_work)
      holders.insert(threads_[span.holder].tid);
  }
  return holders;
}

void WaitSamples::Add(uint32_t span, uint32_t first, uint32_t end, bool idle,
                      std::vector<Sample>& samples) const {
  if (first >= end) return;
  const WaitSpan& wait = table_.spans[span];
  samples.push_back({.time = table_.passes[first],
                     .period = static_cast<uint64_t>(sums_[end] - sums_[first]),
                     .thread = wait.thread,
                     .stack = wait.stack,
                     .event = event_,
                     .span = span,
                     .lead = leads_[first],
                     .count = static_cast<uint16_t>(end - first),
                     .reason = wait.kind.reason,
                     .idle = idle,
                     .has_holder = wait.holder != kNoHolder && !wait.kind.holder_is_guess});
}

}  // namespace profd
