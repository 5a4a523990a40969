#include "lib/explain/summarizer.h"

#include <boost/unordered/unordered_flat_map.hpp>
#include <cmath>
#include <numeric>

#include "lib/base/text.h"
#include "lib/explain/observer.h"
#include "lib/explain/own_code.h"
#include "lib/recording/hole_list.h"
#include "lib/recording/sample_codec.h"
#include "lib/recording/wait_holes.h"
#include "lib/symbols/function_memo.h"
#include "lib/symbols/stack_memo.h"

namespace profd::explain {
namespace {

using Series = SegmentSummary::Series;

constexpr size_t kMostValues = size_t{1} << 22;  // Of all series, before the small ones go.
constexpr size_t kLongestText = 256;
constexpr Nanos kShortestLife = 10 * kSecond;
constexpr Nanos kLeastWork = 50 * kMillisecond;
// Both are far below what the scan reports, so a series that comes and goes is no change.
constexpr float kLeastPeak = 0.05;
constexpr float kLeastFunctionShare = 0.1;  // Of its program's mean, and of a core.

// A wait for a CPU or for memory may strike anywhere in the code.
bool HasPlace(const Deed& deed) {
  using enum WaitReason;
  return deed.awaits_work || deed.reason == kLock || deed.reason == kNetwork ||
         deed.reason == kPipe;
}

bool ShowsService(WaitReason reason) {
  using enum WaitReason;
  return reason == kPoll || reason == kNetwork || reason == kCondition;
}

class Summarizer final : public Observer {
 public:
  Summarizer(SegmentSummary& summary, Symbolizer& symbolizer)
      : summary_(summary), symbolizer_(symbolizer), steps_(summary.steps()) {}

  void Add(const Vitals& vitals) {
    const Span second{vitals.time - kSecond, vitals.time};
    AddPercent({.signal = Signal::kSteal}, second, vitals.cpu_steal);
    AddPercent({.signal = Signal::kMemoryStall}, second, vitals.memory_pressure);
  }

  void Finish();

 private:
  struct Site {
    uint32_t index = kUnresolved;  // In `sites_`.
    Nanos from = 0;
    Nanos until = kNever;
  };

  void OnDictionary() override {
    stacks_.emplace(dictionary());
    functions_.emplace(dictionary());
    work_.resize(dictionary().threads.size());
  }

  void OnDeed(const Deed& deed, const Sample& sample) override {
    const Signal signal = deed.signal();
    const auto add = [&](Signal to, uint32_t thread, uint32_t site) {
      Spread(SeriesOf(thread, to, deed.reason, site), deed.span, 1);
    };
    if (signal == Signal::kNewbornCpu) return add(signal, StarterOf(sample.thread, sample.time), 0);
    if (deed.newborn) return;
    if (signal == Signal::kCpu) {
      // Any program takes some time to start.
      if (sample.time - kNewbornAge > ProcessOf(sample.thread).born)
        work_[sample.thread] += deed.span.length();
      add(signal, sample.thread, 0);
      return add(Signal::kFunctionCpu, sample.thread, SiteOf(sample));
    }
    if (ShowsService(deed.reason)) work_[sample.thread] += kLeastWork;
    const uint32_t site = HasPlace(deed) ? SiteOf(sample) : 0;
    add(signal, sample.thread, site);
    if (signal == Signal::kWait && deed.long_wait) add(Signal::kLongWait, sample.thread, site);
  }

  void OnExecs(const ExecCount& execs) override {
    SeriesOf(StarterOf(execs.parent, execs.time), Signal::kExecs).values[StepOf(execs.time)] +=
        static_cast<float>(execs.count);
  }

  void OnWorkloads(const WorkloadVitals& vitals) override {
    const size_t step = StepOf(vitals.time);
    for (const auto& busy : vitals.cgroups) {
      AddPercent({.cgroup = dictionary().cgroups[busy.cgroup].path, .signal = Signal::kMemoryStall},
                 {vitals.time - busy.span, vitals.time}, busy.signs.memory_pressure);
      if (busy.signs.oom_kills <= 0) continue;
      // Each ancestor counts the kill too.
      float& kills = SeriesOf({.signal = Signal::kOomKills}).values[step];
      kills = std::max(kills, static_cast<float>(busy.signs.oom_kills));
    }
    const auto mebibytes = [](uint64_t bytes) { return std::max<uint64_t>(bytes / kMiB, 1); };
    for (const auto& [thread, from, to] : vitals.processes) {
      const int32_t pid = ProcessOf(thread).key.pid;
      SeriesKey key = KeyOf(thread, Signal::kResident);
      key.detail = std::to_string(pid);
      Series& series = SeriesOf(key);
      series.pids = {pid};
      const size_t now = std::min(std::max<size_t>(step, 1), steps_ - 1);
      float& before = series.values[now - std::min<size_t>(now, kWorkloadInterval / kSummaryStep)];
      if (before == 0) before = static_cast<float>(mebibytes(from));
      series.values[now] = static_cast<float>(mebibytes(to));
    }
  }

  void OnSegmentEnd() override {
    for (const StoredCgroup& cgroup : dictionary().cgroups) {
      if (cgroup.container.named()) containers_.try_emplace(cgroup.path, cgroup.container);
    }
    std::vector<Nanos> work(dictionary().processes.size());
    for (uint32_t thread = 0; thread < work_.size(); ++thread) {
      const StoredProcess& process = ProcessOf(thread);
      Nanos& sum = work[dictionary().threads[thread].process];
      if (sum >= kLeastWork || (sum += work_[thread]) < kLeastWork) continue;
      if (Span{summary_.begin, summary_.end}.Holds(process.ended) &&
          process.ended - kShortestLife >= process.born && !IsKernelThread(process)) {
        ++SeriesOf(thread, Signal::kEnds).values[StepOf(process.ended)];
      }
    }
  }

  uint32_t SiteOf(const Sample& sample) {
    const uint32_t process = dictionary().threads[sample.thread].process;
    const auto of_frame = [&](const Frame& frame, bool return_address) {
      const StoredBinary& binary = dictionary().binaries[frame.binary];
      if (InKernel(binary.file.kind)) return Site{0};
      if (const auto site = functions_->Find(frame, return_address)) return Site{*site};
      const FrameName name = symbolizer_.Name(dictionary(), frame, dictionary().processes[process],
                                              return_address, sample.time);
      const auto [known, added] = site_numbers_.try_emplace(name.text, sites_.size());
      if (added) {
        sites_.emplace_back(OwnershipOf({name.text}, {BinaryLabel(binary), binary.file.path}),
                            Printable(name.text.substr(0, kLongestText)));
      }
      functions_->Keep(frame, name, known->second);
      return Site{known->second, name.from, name.until};
    };
    const auto join = [&](const Site& callers, const Site& own) {
      return Site{sites_[own.index].first >= sites_[callers.index].first ? own.index
                                                                         : callers.index};
    };
    return stacks_->Of(sample.stack, process, sample.time, of_frame, join).index;
  }

  SeriesKey KeyOf(uint32_t thread, Signal signal) const {
    const std::string& cgroup = dictionary().cgroups[dictionary().threads[thread].cgroup].path;
    return {ProgramOf(ProcessOf(thread)), cgroup, signal};
  }

  Series& SeriesOf(const SeriesKey& key) {
    const bool full = series_.size() * steps_ >= kMostValues && !series_.contains(key);
    Series& series = full ? overflow_ : series_[key];
    series.values.resize(steps_);
    return series;
  }

  Series& SeriesOf(uint32_t thread, Signal signal, WaitReason reason = WaitReason::kRunning,
                   uint32_t site = 0) {
    Series*& series = by_thread_[{thread, site, signal, reason}];
    if (series != nullptr) return *series;
    SeriesKey key = KeyOf(thread, signal);
    key.reason = reason;
    key.detail = sites_[site].second;
    series = &SeriesOf(key);
    const int32_t pid = ProcessOf(thread).key.pid;
    if (series->pids.size() < kMostSummaryPids && std::ranges::count(series->pids, pid) == 0) {
      series->pids.push_back(pid);
    }
    return *series;
  }

  size_t StepOf(Nanos time) const {
    return std::clamp(time, summary_.begin, summary_.end - 1) / kSummaryStep -
           summary_.first_step();
  }

  void Spread(Series& series, Span span, float rate) const {
    for (span = span.Within({summary_.begin, summary_.end}); span.length() > 0;) {
      const Nanos next = std::min(span.end, (span.begin / kSummaryStep + 1) * kSummaryStep);
      series.values[StepOf(span.begin)] += rate * static_cast<float>(ToSeconds(next - span.begin));
      span.begin = next;
    }
  }

  void AddPercent(const SeriesKey& key, Span span, double percent) {
    if (percent > 0) Spread(SeriesOf(key), span, static_cast<float>(percent / 100));
  }

  bool Matters(const SeriesKey& key, float peak) const {
    if (key.signal == Signal::kMemoryStall) return peak >= kLeastPeak / 5;
    if (key.signal != Signal::kFunctionCpu) return peak >= kLeastPeak;
    const auto whole = series_.find({key.program, key.cgroup, Signal::kCpu});
    if (whole == series_.end()) return false;
    const std::vector<float>& values = whole->second.values;
    const float mean = std::reduce(values.begin(), values.end()) / static_cast<float>(steps_);
    return peak >= kLeastFunctionShare * std::max(mean, 1.0F);
  }

  SegmentSummary& summary_;
  Symbolizer& symbolizer_;
  size_t steps_;
  std::optional<StackMemo<Site>> stacks_;
  std::optional<FunctionMemo> functions_;
  std::vector<std::pair<Ownership, std::string>> sites_{1};
  boost::unordered_flat_map<std::string, uint32_t> site_numbers_;
  std::vector<Nanos> work_;  // By thread.
  std::map<SeriesKey, Series> series_;
  Series overflow_;
  std::map<std::string, Container> containers_;  // By cgroup.
  boost::unordered_flat_map<std::tuple<uint32_t, uint32_t, Signal, WaitReason>, Series*> by_thread_;
};

// Of too many, the level ones go first. The first and the last step are only partly recorded.
void Summarizer::Finish() {
  std::vector<std::pair<float, const SeriesKey*>> kept;
  for (const auto& [key, series] : series_) {
    const std::span values(series.values);
    const float peak = std::ranges::max(values);
    const float least = steps_ > 2 ? std::ranges::min(values.subspan(1, steps_ - 2)) : 0;
    if (!Matters(key, peak)) continue;
    const bool is_event = key.signal == Signal::kEnds || key.program.name.empty();
    const bool is_time = key.signal != Signal::kResident && key.signal != Signal::kExecs;
    kept.emplace_back(is_event                          ? INFINITY
                      : key.signal == Signal::kIdleWait ? peak - least
                      : is_time                         ? peak
                                                        : peak / 100,
                      &key);
  }
  std::ranges::stable_sort(kept, std::greater(), [](const auto& one) { return one.first; });
  constexpr float kWorthARemark = 0.25;
  if (!overflow_.values.empty() ||
      (kept.size() > kMostSummarySeries && kept[kMostSummarySeries].first >= kWorthARemark)) {
    summary_.remarks.emplace_back("so much went on that the smaller changes were not searched");
  }
  kept.resize(std::min(kept.size(), kMostSummarySeries));
  std::ranges::sort(kept, {}, [](const auto& one) -> const SeriesKey& { return *one.second; });
  for (const auto& [unused, key] : kept) {
    summary_.series.emplace_back(std::move(series_.at(*key))).key = *key;
    summary_.containers.insert(containers_.extract(key->cgroup));
  }
}

}  // namespace
}  // namespace profd::explain

namespace profd {

Result<SegmentSummary> SummarizeSegment(const Segment& segment, const Filter& filter,
                                        Symbolizer& symbolizer, Nanos begin, Nanos end) {
  begin = std::max(begin, segment.header->begin);
  end = std::min({end, segment.end(), begin + kLongestSummary});
  if (end <= begin) return Error{Code::kDataLoss, "a segment has no time"};
  SegmentSummary summary{begin, end};
  explain::Summarizer summarizer(summary, symbolizer);
  PROFD_TRY(summarizer.Observe(segment, {summary.begin, summary.end}, filter, symbolizer));

  const Window window{.begin = summary.begin, .end = summary.end};
  HoleList holes(window);
  const auto add_hole = [&](const Hole& hole) {
    if (!holes.full()) holes.Add(hole);
  };
  for (const auto& block : segment.blocks) {
    PROFD_ASSIGN(const Notes notes, DecodeNotes(*block));
    std::ranges::for_each(notes.holes, add_hole);
    for (const Vitals& vitals : notes.vitals) summarizer.Add(vitals);
  }
  WaitHoles waits(window, add_hole);
  PROFD_TRY(waits.Add(segment));
  summary.holes = holes.Finish();
  if (std::ranges::count(summary.holes, HoleCause::kNoWaits, &Hole::cause) > 0) {
    WindowFacts facts;
    waits.Finish(facts);
    summary.remarks = std::move(facts.remarks);
  }
  if (std::ranges::none_of(segment.header->events, explain::TellsCpuTime)) {
    summary.remarks.emplace_back("CPU time was not recorded; add cpu-clock to sampling.events");
  }
  summarizer.Finish();
  return summary;
}

}  // namespace profd
