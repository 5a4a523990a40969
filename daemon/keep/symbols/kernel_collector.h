// Takes the symbols of this boot's kernel, and of each module while it is loaded.
#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "daemon/base/system_roots.h"
#include "daemon/keep/symbols/symbol_tasks.h"
#include "daemon/keep/symbols/table_shelf.h"

namespace profd {

// Thread-safe.
class KernelCollector {
 public:
  KernelCollector(TableShelf& shelf, SymbolTasks& tasks, std::string boot_id, SystemRoots roots);

  void OnModuleLoaded() { wanted_ = true; }

  // Starts a reading if one is due.
  void Tick();
  Nanos next_due() const { return retry_at_; }

  // Waits for the reading that is due, if the key is the kernel's or a module's.
  void Await(const std::string& key, Nanos deadline);

  bool reading() const { return tasks_.Pending(key_); }
  void Describe(SymbolUsage& usage) const;

 private:
  Status Read();
  Status ReadKernel();
  Status ReadNewModules();

  TableShelf& shelf_;
  SymbolTasks& tasks_;
  const std::string boot_id_;
  const SystemRoots roots_;
  const std::string key_;
  std::atomic<bool> wanted_ = true;
  std::atomic<bool> hidden_ = false;
  std::atomic<Nanos> retry_at_ = kNever;
  std::mutex starting_;
};

}  // namespace profd
