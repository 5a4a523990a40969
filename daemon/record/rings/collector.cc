#include "daemon/record/rings/collector.h"

#include <sys/stat.h>

#include <algorithm>

#include "daemon/base/cpu_file.h"
#include "lib/base/log.h"

namespace profd {
namespace {

// Allows for CPUs' readings of the clock, and for records that are stamped but not yet written.
constexpr Nanos kSafetyDelay = 200 * kMicrosecond;
// Hotplug announces itself with a uevent. Looking at silent CPUs is a second line of defence.
constexpr Nanos kLongestSilence = 2 * kSecond;

// This directory is removed when its CPU goes offline, and gets a new inode when it comes back.
// Unlike reading an event, looking at it does not interrupt the CPU. 0 if there is none.
uint64_t IncarnationOf(const SystemRoots& roots, int cpu) {
  struct stat directory{};
  const std::string path = fmt::format("{}/devices/system/cpu/cpu{}/topology", roots.sys, cpu);
  return stat(path.c_str(), &directory) == 0 ? directory.st_ino : 0;
}

}  // namespace

Result<std::vector<int>> OnlineCpus(const SystemRoots& roots) {
  return ReadCpuList(roots.sys + "/devices/system/cpu/online");
}

Collector::Collector(SystemRoots roots, Clock& clock, RingSource& rings, RecordSink& sink)
    : roots_(std::move(roots)), clock_(clock), rings_(rings), sink_(sink) {}

Result<std::unique_ptr<EventSet>> Collector::Prepare(RingPlan plan) {
  if (cpus_.empty()) {
    listed_ = clock_.Now();
    PROFD_ASSIGN(const std::vector<int> online, OnlineCpus(roots_));
    for (const int cpu : online) cpus_[cpu] = {true, listed_, IncarnationOf(roots_, cpu)};
  }
  auto events = std::make_unique<EventSet>(std::move(plan), rings_);
  for (const auto& [cpu, state] : cpus_) {
    if (!state.open) continue;
    // If the CPU has just gone, FollowHotplug is about to notice.
    const Status opened = events->Open(cpu);
    if (!opened.ok() && opened.error().code != Code::kUnavailable) return opened.error();
  }
  return events;
}

Nanos Collector::Install(StreamRole role, std::unique_ptr<EventSet> events) {
  std::unique_ptr<EventSet>& place = sets_[static_cast<size_t>(role)];
  const auto for_each_cpu = [&](const std::unique_ptr<EventSet>& set, auto action) {
    if (!set) return;
    for (const int cpu : set->cpus()) (*set.*action)(cpu);
  };
  // Better a moment without samples than one with twice as many. Tracking overlaps instead, and
  // since the overlap is seen twice, the sink must not trust it.
  const bool overlap = role == StreamRole::kTracking && place;
  if (place) Drain();
  if (overlap) for_each_cpu(events, &EventSet::Enable);
  for_each_cpu(place, &EventSet::Disable);
  const Nanos handover = clock_.Now();
  if (place) {
    clock_.Sleep(kSafetyDelay);
    DrainInOrder(streams_, handover, sink_);
    drained_ = handover;
  }
  if (overlap) sink_.OnBlind(handover);
  for_each_cpu(events, &EventSet::Enable);
  place = std::move(events);
  ListStreams();
  return handover;
}

Nanos Collector::Drain() {
  drained_ = std::max(drained_, clock_.Now() - kSafetyDelay);
  DrainInOrder(streams_, drained_, sink_);
  for (auto& [cpu, state] : cpus_) {
    if (state.open || state.covered >= drained_) continue;
    sink_.OnHole({HoleCause::kCpuOffline, std::exchange(state.covered, drained_), drained_, cpu});
  }
  return drained_;
}

bool Collector::IsSampled(int cpu) const {
  const EventSet* samples = events(StreamRole::kSamples);
  return samples != nullptr && samples->Has(cpu);
}

// Taking a CPU offline detaches its events for good and tells nobody; only their clock stops.
// Asking interrupts the CPU.
bool Collector::IsDetached(int cpu) const {
  const EventSet& tracking = *events(StreamRole::kTracking);
  const uint64_t before = tracking.TimeEnabled(cpu);
  if (tracking.TimeEnabled(cpu) != before) return false;
  // Some machines' clocks advance only with the tick.
  clock_.Sleep(11 * kMillisecond);
  return tracking.TimeEnabled(cpu) == before;
}

void Collector::FollowHotplug(bool suspect, Nanos max_age) {
  const Nanos now = clock_.Now();
  const bool any_closed =
      std::ranges::any_of(cpus_, [](const auto& entry) { return !entry.second.open; });
  std::vector<int> online;
  if (suspect || any_closed || now - listed_ >= max_age) {
    online = OnlineCpus(roots_).value_or({});
  }
  // A CPU that was never online is no hole, except since it may have come up.
  for (const int cpu : online) cpus_.try_emplace(cpu, Cpu{false, std::max(listed_, drained_)});
  if (!online.empty()) listed_ = now;

  std::vector<int> gone;
  for (auto& [cpu, state] : cpus_) {
    if (!state.open) continue;
    for (const auto& set : sets_) {
      if (set) state.covered = std::max(state.covered, set->LastRecordTime(cpu));
    }
    const bool silent = now - state.covered >= kLongestSilence;
    if (!suspect && !silent) continue;
    // Only a CPU that is sampled may be interrupted, unless sysfs has no word on an announcement.
    const bool probe = (silent && IsSampled(cpu)) || (suspect && state.incarnation == 0);
    if (IncarnationOf(roots_, cpu) != state.incarnation || (probe && IsDetached(cpu))) {
      gone.push_back(cpu);
    } else if (silent || probe) {
      state.covered = now;
    }
  }
  if (!gone.empty()) {
    // What ran there between the CPU's return and now went unseen.
    if (std::ranges::find_first_of(gone, online) != gone.end()) sink_.OnBlind(now);
    Drain();
  }
  for (const int cpu : gone) CloseCpu(cpu);

  for (const int cpu : online) {
    Cpu& state = cpus_[cpu];
    if (state.open) continue;
    const uint64_t incarnation = IncarnationOf(roots_, cpu);
    if (const Status opened = OpenCpu(cpu); !opened.ok()) {
      if (suspect)
        Log(LogLevel::kWarning, "CPU {} is not recorded: {}", cpu, opened.error().message);
      if (opened.error().code != Code::kUnavailable) sink_.OnBlind(now);
      continue;
    }
    const Nanos opened = clock_.Now();
    sink_.OnHole({HoleCause::kCpuOffline, state.covered, opened, cpu});
    sink_.OnBlind(opened);
    state = {true, opened, incarnation};
    Log(LogLevel::kInfo, "CPU {} is online and recorded", cpu);
  }
}

Status Collector::OpenCpu(int cpu) {
  for (const auto& set : sets_) {
    if (!set) continue;
    if (Status opened = set->Open(cpu); !opened.ok()) {
      CloseCpu(cpu);
      return opened;
    }
    set->Enable(cpu);
  }
  ListStreams();
  return {};
}

void Collector::CloseCpu(int cpu) {
  Cpu& state = cpus_[cpu];
  if (std::exchange(state.open, false)) Log(LogLevel::kInfo, "CPU {} went offline", cpu);
  for (const auto& set : sets_) {
    if (!set) continue;
    state.covered = std::max(state.covered, set->LastRecordTime(cpu));
    set->Close(cpu);
  }
  ListStreams();
}

void Collector::ListStreams() {
  streams_.clear();
  for (const auto& set : sets_) {
    if (set) set->AppendStreams(streams_);
  }
}

uint64_t Collector::ring_bytes() const {
  uint64_t bytes = 0;
  for (const auto& set : sets_) bytes += set ? set->ring_bytes() : 0;
  return bytes;
}

}  // namespace profd
