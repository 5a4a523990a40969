// The store's background work: threads that may stall for ever, and jobs in the worker.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <span>
#include <string>

#include "daemon/base/lane_pool.h"
#include "daemon/base/log_quota.h"
#include "daemon/base/wakeup.h"
#include "lib/symbols/symbol_table.h"
#include "worker/sandbox/worker.h"

namespace profd {

// Tasks that can stall for one reason share a lane, so that they hold up no others.
using Lane = uint64_t;
inline constexpr Lane kDiskLane = 0;
inline constexpr Lane kKernelLane = 1;
inline constexpr Lane kSegmentLane = 2;
inline constexpr Lane kProcessLane = 3;
inline constexpr Lane kDownloadLane = 4;
// For work that a client waits for, which is neither put off nor counted against the cost limit.
Lane AskedLane(Lane lane);
// Small files do not queue behind large ones.
Lane DeviceLane(uint32_t major, uint32_t minor, bool large);
// Blocks for as long as the process is in an exec, so call it in kProcessLane.
Lane MountNamespaceLane(int32_t pid);

WorkerLimits SymbolJobLimits(bool large = false, JobTurn* turn = nullptr);

struct Extracted {
  TablePtr table;  // In a sealed memfd. Null if the job found nothing worth a table.
  std::string note;
};

// Thread-safe.
class SymbolTasks {
 public:
  SymbolTasks(Worker& worker, Wakeup stop);

  // Each task keeps `owner` alive, since one that has stalled outlives the store.
  // `on_news` is called after each, and when there is work after none.
  void Start(std::weak_ptr<void> owner, std::function<void()> on_news);

  // Runs a task that works on the table `key`. False if its lane is full or has stalled, or if the
  // user who caused it has too many. A task on a process's files is put off for a while if that
  // user has no CPU allowance left.
  bool Submit(Lane lane, const std::string& key, std::function<void()> task, uint32_t user = 0);

  // Moves the key's tasks to the front and waits for them, unless they have stalled. An empty key
  // waits for all.
  void Await(const std::string& key, Nanos deadline);
  bool Pending(const std::string& key) const;
  bool idle() const;
  size_t pending_files() const;

  // For tasks. Extract runs one of the jobs in job_protocol.h, and RunJob any with a short reply.
  Result<std::string> RunJob(std::string_view job, std::span<const int> fds,
                             std::string_view argument, WorkerLimits limits = SymbolJobLimits());
  Result<Extracted> Extract(std::string_view job, std::span<const int> files,
                            std::string_view argument = "",
                            const WorkerLimits& limits = SymbolJobLimits());
  // Logs and counts it.
  void NoteFailure(std::string_view subject, const Error& error);
  uint64_t extracted_total() const { return extracted_total_; }
  uint64_t failed_total() const { return failed_total_; }

  // Call it about once a second, unless idle.
  void Tick();

  // Afterwards no task uses the worker.
  void Stop();

 private:
  class Ticket;
  struct Record {
    Lane lane = 0;
    uint32_t user = 0;
    std::string key;
    std::function<void()> task;  // Until it starts.
    Nanos started = kNever;
    bool hurried = false;
    std::weak_ptr<Ticket> ticket;
    std::shared_ptr<Ticket> parked;  // While it is put off, and so not in the pool.
    Nanos submitted = MonotonicNow();
  };

  bool MustWait(const Record& record) const;
  bool MayPark(uint32_t user) const;
  void Unpark(bool all);
  void AwaitTasks(const std::string& key, Nanos deadline);
  void Charge(Lane lane, uint32_t user, bool overdrawn, Nanos cpu_time);

  bool Enqueue(Lane lane, uint32_t user, std::shared_ptr<Ticket> ticket);
  bool Advancing(const Record& record, Nanos now) const;

  Worker& worker_;
  const std::shared_ptr<CpuBudget> budget_;
  Wakeup stop_;
  std::shared_mutex using_worker_;
  std::atomic<bool> stopped_ = false;
  std::atomic<int> awaiting_all_ = 0;
  std::weak_ptr<void> owner_;
  std::function<void()> on_news_;
  std::atomic<uint64_t> extracted_total_ = 0;
  std::atomic<uint64_t> failed_total_ = 0;
  LogQuota log_quota_;

  mutable std::mutex mutex_;
  std::condition_variable finished_;
  std::list<Record> records_;
  LanePool pool_;
  LanePool downloads_;  // So that a slow server takes no thread from local files.
};

}  // namespace profd
