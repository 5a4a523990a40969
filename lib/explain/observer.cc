#include "lib/explain/observer.h"

#include "lib/query/task_names.h"
#include "lib/recording/event_names.h"
#include "lib/recording/workload_codec.h"
#include "lib/recording/workload_collector.h"
#include "lib/symbols/function_filter.h"

namespace profd::explain {
namespace {

constexpr Nanos kLongWait = 250 * kMillisecond;
constexpr int kMostGenerations = 16;

bool IsClock(const EventInfo& event) { return IsClockEvent(event.type, event.config); }

}  // namespace

Signal Deed::signal() const {
  if (reason != WaitReason::kRunning) return awaits_work ? Signal::kIdleWait : Signal::kWait;
  return newborn ? Signal::kNewbornCpu : Signal::kCpu;
}

bool IsKernelThread(const StoredProcess& process) {
  return process.parent_pid == kKernelThreadsParent || process.key.pid == 0;
}

ProgramName ProgramOf(const StoredProcess& process) {
  const size_t length = IsKernelThread(process) ? process.name.find('/') : std::string::npos;
  return {TaskName(process.name.substr(0, length)), Printable(process.details.script)};
}

bool TellsCpuTime(const EventInfo& event) {
  return IsClock(event) || Contains(event.name, "cycles");
}

Status Observer::Observe(const Segment& segment, Span span, const Filter& universe,
                         Symbolizer& symbolizer) {
  const SegmentHeader& header = *segment.header;
  const Window window{
      header.host.boot_id, span.begin, span.end, header.wall_offset, {PinSegment(segment)}};
  const Filter filter = universe.Measuring(Measure::kEverything);
  universe_ = &universe;
  FunctionFilter filtered(filter, symbolizer, *this);
  KeptSegments kept{.room = SIZE_MAX};  // For the dictionary, after the samples.
  PROFD_TRY(ReadSamples(window, filter, filtered, &kept));
  PROFD_TRY(ReadWorkloadVitals(
      segment, *dictionary_, span.begin, span.end,
      [&](const WorkloadVitals& all) { OnWorkloads(SelectVitals(all, universe, *dictionary_)); }));
  OnSegmentEnd();
  return symbolizer.status();
}

const StoredProcess& Observer::ProcessOf(uint32_t thread) const {
  return dictionary_->processes[dictionary_->threads[thread].process];
}

bool Observer::IsNewborn(uint32_t thread, Nanos time) const {
  const StoredProcess& process = ProcessOf(thread);
  // What a process was before its exec has no end of its own.
  const bool brief =
      process.origin == ProcessOrigin::kFork || process.ended - 2 * kNewbornAge < process.born;
  return brief && process.born > 0 && time - kNewbornAge < process.born && !IsKernelThread(process);
}

uint32_t Observer::StarterOf(uint32_t thread, Nanos time) const {
  for (int i = 0; i < kMostGenerations && IsNewborn(thread, time); ++i) {
    const int32_t parent_pid = ProcessOf(thread).parent_pid;
    auto parent = threads_.upper_bound({parent_pid, time});
    if (parent == threads_.begin() || (--parent)->first.first != parent_pid) break;
    thread = parent->second;
  }
  return thread;
}

Status Observer::OnSegment(const SegmentHeader& header, const Dictionary& dictionary) {
  dictionary_ = &dictionary;
  // Two events would count the time twice. Those that are not used get no frequency.
  events_ = header.events;
  auto used = std::ranges::find_if(header.events, IsClock);
  if (used == header.events.end()) used = std::ranges::find_if(header.events, TellsCpuTime);
  for (EventInfo& event : events_) {
    const bool hybrid = TellsCpuTime(event) && Contains(event.name, "/") && !IsClock(*used);
    if (used == header.events.end() || (event != *used && !hybrid)) event.frequency = 0;
  }
  threads_.clear();
  for (uint32_t thread = 0; thread < dictionary.threads.size(); ++thread) {
    if (!universe_->Matches(dictionary.threads[thread], dictionary)) continue;
    threads_[{ProcessOf(thread).key.pid, ProcessOf(thread).key.started}] = thread;
  }
  OnDictionary();
  return {};
}

Status Observer::OnSamples(std::span<const Sample> samples) {
  for (const Sample& sample : samples) {
    Deed deed{.reason = sample.reason, .newborn = IsNewborn(sample.thread, sample.time)};
    if (sample.reason == WaitReason::kRunning) {
      const EventInfo& event = events_[sample.event];
      if (event.frequency == 0) continue;
      const Nanos length = IsClock(event)
                               ? static_cast<Nanos>(std::min<uint64_t>(sample.period, kSecond))
                               : kSecond / event.frequency;
      deed.span = {sample.time - length / 2, sample.time - length / 2 + length};
    } else {
      const WaitSpan& wait = dictionary_->waits.spans[sample.span];
      deed.span.begin = sample.time - sample.lead;
      deed.span.end = deed.span.begin + static_cast<Nanos>(sample.period);
      deed.since = wait.since;
      deed.idle = sample.idle;
      // Short processes may queue in any number.
      deed.newborn &= sample.reason != WaitReason::kLock && sample.reason != WaitReason::kDisk &&
                      sample.reason != WaitReason::kThrottled;
      deed.awaits_work = wait.kind.awaits_work && sample.reason != WaitReason::kLock;
      deed.long_wait = dictionary_->waits.passes[wait.end_pass - 1] - kLongWait >= wait.since;
    }
    OnDeed(deed, sample);
  }
  return {};
}

}  // namespace profd::explain
