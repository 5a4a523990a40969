#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "daemon/record/rings/clock_watch.h"
#include "daemon/record/rings/event_set.h"

namespace profd {

Result<std::vector<int>> OnlineCpus(const SystemRoots& roots);

// All of the daemon's perf events, kept open on whichever CPUs are online.
class Collector {
 public:
  Collector(SystemRoots roots, Clock& clock, RingSource& rings, RecordSink& sink);

  // Opens a plan's events, disabled, on every online CPU.
  Result<std::unique_ptr<EventSet>> Prepare(RingPlan plan);

  // Puts prepared events, or none, in place of those with that role, and drains the old ones.
  // Returns a time after the old events' last sample and not after the new ones' first.
  Nanos Install(StreamRole role, std::unique_ptr<EventSet> events);

  // Gives the sink every record up to a moment ago, in time order, and returns that moment.
  Nanos Drain();

  // Notices CPUs that have gone, come, or gone and come back. Call it before Drain, so that the
  // sink knows that it was blind. `suspect` says that the kernel has announced some change.
  // Otherwise the list of CPUs is read again once it is as old as `max_age`.
  void FollowHotplug(bool suspect, Nanos max_age);

  const EventSet* events(StreamRole role) const { return sets_[static_cast<size_t>(role)].get(); }
  uint64_t ring_bytes() const;

 private:
  struct Cpu {
    bool open = false;
    Nanos covered = 0;  // Up to here it was recorded, or is declared as a hole.
    uint64_t incarnation = 0;
  };

  bool IsSampled(int cpu) const;
  bool IsDetached(int cpu) const;
  Status OpenCpu(int cpu);
  void CloseCpu(int cpu);
  void ListStreams();

  SystemRoots roots_;
  Clock& clock_;
  RingSource& rings_;
  RecordSink& sink_;
  std::array<std::unique_ptr<EventSet>, 3> sets_;
  std::vector<RecordStream*> streams_;
  std::map<int, Cpu> cpus_;  // Those that have been online.
  Nanos listed_ = 0;
  Nanos drained_ = 0;
};

}  // namespace profd
