// Follows the perf maps of processes that were sampled in JIT code, until they end.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "process/process_key.h"
#include "symbols/symbol_tasks.h"
#include "symbols/table_shelf.h"

namespace profd {

// Thread-safe.
class JitCollector {
 public:
  JitCollector(TableShelf& shelf, SymbolTasks& tasks, std::string boot_id);

  // Only queues the news, for the capture thread's sake. Tick acts on it.
  void OnJit(const ProcessHandle& process, bool ended);

  // Starts the readings that are due. While it returns true, call it about once a second.
  bool Tick();

  // If the key is a watched process's, brings its table up to at least `since`.
  void Refresh(const std::string& key, Nanos since, Nanos deadline);

  // Starts a last reading of every map.
  void EndAll();

 private:
  struct Watch;
  struct Report {
    ProcessHandle process;
    bool ended = false;
  };

  // These need the lock held.
  void TakeReports();
  void Schedule(const std::shared_ptr<Watch>& watch);

  void ChooseLane(const std::shared_ptr<Watch>& watch);
  void Look(Watch& watch);
  Status ReadMap(Watch& watch, const ProcessHandle& process);

  TableShelf& shelf_;
  SymbolTasks& tasks_;
  const std::string boot_id_;

  std::mutex reports_mutex_;
  std::vector<Report> reports_;

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Watch>> watches_;
  std::map<uint32_t, size_t> watches_by_user_;
  size_t holders_ = 0;  // Watches that keep descriptors between looks.
};

}  // namespace profd
