#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "lib/base/clock.h"

namespace profd {

// Threads for work that may block for ever, such as opening a file on a dead NFS server. Each task
// belongs to a lane (a device), and a lane gets only a few threads, so one that stalls holds up no
// other. Anyone can make devices, or stall another's, so each user has lanes of their own, and all
// but root get only a third of the threads and half of the queue. However many users are
// stuck, each of the others still gets a thread and a part of the queue. Threads start on demand.
class LanePool {
 public:
  struct Limits {
    size_t threads = 24;
    size_t queued_per_lane = 1024;
    size_t queued = 4096;
    size_t running_per_lane = 2;  // Up to twice as many once these are slow.
    Nanos slow_after = 500 * kMillisecond;
    Nanos stalled_after = 5 * kSecond;  // A lane whose every thread is this late takes no tasks.
    Nanos thread_life = kMinute;        // An older thread ends once it finds nothing to do.
  };

  static constexpr size_t ThreadsPerUser(const Limits& limits) { return (limits.threads + 2) / 3; }

  // What a user gets beyond `threads`, when stuck tasks hold all of those.
  static constexpr size_t ReservedThreads(const Limits& limits, uint32_t user) {
    return user == 0 ? ThreadsPerUser(limits) : 1;
  }

  LanePool(std::string thread_name, Limits limits);
  LanePool(const LanePool&) = delete;
  ~LanePool() { Stop(); }

  // False if the queue is full or the lane has stalled. A task that has not started by `expires` is
  // dropped.
  bool Submit(uint64_t lane, Nanos expires, std::function<void()> task, uint32_t user = 0);

  // Notices slow tasks and expired ones. Call it about once a second.
  void Tick();

  // Waits briefly for running tasks, then abandons them: they must own what they use.
  void Stop();

 private:
  struct Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace profd
