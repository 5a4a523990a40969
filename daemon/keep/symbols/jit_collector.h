// Follows the perf maps and jitdumps of processes that were sampled in JIT code, until they end.
//
// Each run of profd gives a process another key. The table under a later key starts as a copy of
// the earlier one, and then answers for both.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/keep/symbols/symbol_tasks.h"
#include "daemon/keep/symbols/table_shelf.h"
#include "daemon/record/binaries/mapped_file.h"
#include "daemon/record/process/process_handle.h"
#include "lib/symbols/symbolizer.h"

namespace profd {

// Thread-safe.
class JitCollector {
 public:
  JitCollector(TableShelf& shelf, SymbolTasks& tasks, std::string boot_id);

  // Only queues the news. Tick acts on it.
  void OnJit(const ProcessHandle& process, bool ended);

  // Goes on with the processes that an earlier run of profd followed. It touches the disk.
  Status Resume();

  // Starts the readings that are due. While it returns true, call it about once a second.
  bool Tick();

  // The table that answers for the key, brought up to at least `since` if its process is followed.
  // With `for_keeping`, the table itself will say how far it has been checked.
  Result<FoundTable> Find(const std::string& key, Nanos since, Nanos deadline, bool for_keeping);

  // Starts a last reading of every map.
  void EndAll();

 private:
  struct Watch;
  struct Report {
    ProcessHandle process;
    bool ended = false;
    Nanos time = 0;
    bool resumed = false;
  };

  // These need the lock held.
  void TakeReports();
  std::vector<std::shared_ptr<Watch>> WatchesOfPid(const std::string& key) const;
  void Schedule(const std::shared_ptr<Watch>& watch);
  void ScheduleGlance(const std::shared_ptr<Watch>& watch);

  void ChooseLane(const std::shared_ptr<Watch>& watch);
  void Look(Watch& watch);
  Status Read(Watch& watch, ProcessHandle process, bool must_store);
  Result<TablePtr> EarlierTable(const Watch& watch);

  TableShelf& shelf_;
  SymbolTasks& tasks_;
  const std::string boot_id_;

  std::mutex reports_mutex_;
  std::vector<Report> reports_;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Watch>> watches_;
  struct Share {
    size_t watches = 0;
    size_t holders = 0;
  };
  std::map<uint32_t, Share> shares_;  // By user.
  size_t holders_ = 0;                // Watches that keep descriptors between looks.
};

}  // namespace profd
