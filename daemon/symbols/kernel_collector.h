// Takes the symbols of this boot's kernel, and of each module while it is loaded.
#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "symbols/symbol_tasks.h"
#include "symbols/table_shelf.h"

namespace profd {

// Thread-safe.
class KernelCollector {
 public:
  // `proc` is the directory that holds kallsyms and modules.
  KernelCollector(TableShelf& shelf, SymbolTasks& tasks, std::string boot_id, std::string proc);

  void OnModuleLoaded() { wanted_ = true; }

  // Starts a reading if one is due. Call it about once a second.
  void Tick();

  // Waits for the reading that is due, if the key is the kernel's or a module's.
  void Await(const std::string& key, Nanos deadline);

  void Describe(SymbolUsage& usage) const;

 private:
  Status Read();
  Status ReadKernel();
  Status ReadModules();

  TableShelf& shelf_;
  SymbolTasks& tasks_;
  const std::string boot_id_;
  const std::string proc_;
  const std::string key_;
  std::atomic<bool> wanted_ = true;
  std::atomic<bool> hidden_ = false;
  std::atomic<Nanos> retry_at_ = kNever;
  std::mutex starting_;
};

}  // namespace profd
