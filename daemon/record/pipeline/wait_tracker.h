#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <functional>
#include <map>

#include "daemon/base/stuck_threads.h"
#include "daemon/record/buffer/rolling_buffer.h"
#include "daemon/record/pipeline/wait_habits.h"
#include "daemon/record/process/model.h"

namespace profd {

// Follows the passes of the wait sampler, and knows which wait each thread is in.
class WaitTracker {
 public:
  // Gives the wait its thread and stack through Store, now or within a few seconds.
  using Attribute = std::function<void(const RawSample&, std::shared_ptr<LiveWait>)>;

  WaitTracker(ProcessModel& model, RollingBuffer& buffer, Attribute attribute)
      : model_(model), buffer_(buffer), attribute_(std::move(attribute)) {}

  // Where samples carry no cgroup, neither do waits, so that both get it from /proc.
  void IgnoreCgroupIds() { cgroup_ids_ = false; }

  // A pass is Begin, any Feeds, a Deliver of all that was fed, and End unless it failed.
  void Begin(Nanos time);
  void Feed(std::string_view bytes) { undelivered_ += bytes; }
  size_t undelivered_bytes() const { return undelivered_.size() - delivered_; }
  // Call it before the model changes, so that each wait meets the model of its moment.
  void Deliver(Nanos until) {
    if (undelivered_bytes() > 0) DeliverRecords(until);
  }
  // Ends the waits that the pass did not see. Returns the threads whose records it wants again.
  std::vector<int32_t> End();

  // For when passes stop.
  void EndAll(Nanos time);

  void Store(const std::shared_ptr<LiveWait>& wait, std::span<const LiveFrame> frames);

  // As of the latest pass.
  const StuckThreads& stuck() const { return stuck_; }
  uint64_t waiting_threads() const { return waiting_; }
  uint64_t waits_total() const { return waits_total_; }

 private:
  struct Entry {
    std::shared_ptr<LiveWait> wait;  // Null if the latest pass did not see one.
    Nanos seen = 0;
    Nanos stuck_since = kNever;  // Each pass from then on saw it on a lock or the disk.
    Nanos retake_at = kNever;
    uint64_t switches = 0;
    WaitHabits habits;
  };

  void DeliverRecords(Nanos until);
  void Take(const RawWait& raw);
  void Close(Entry& entry);
  bool HasWork(const RawWait& raw);
  std::shared_ptr<const Thread> HolderOf(const RawWait& raw);

  ProcessModel& model_;
  RollingBuffer& buffer_;
  const Attribute attribute_;
  bool cgroup_ids_ = true;

  Nanos pass_ = 0;
  bool has_passed_ = false;
  std::string undelivered_;
  size_t delivered_ = 0;
  boost::unordered_flat_map<int32_t, Entry> threads_;
  std::vector<int32_t> retakes_;
  std::shared_ptr<const HeldStack> latest_stack_;  // The threads of a pool share one.
  StuckThreads stuck_;
  uint64_t waiting_ = 0;
  uint64_t waits_total_ = 0;
};

}  // namespace profd
