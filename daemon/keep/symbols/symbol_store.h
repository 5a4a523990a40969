// Keeps the names of sampled code after its files and processes are gone. See docs/symbols.md.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/record/binaries/inspector.h"
#include "lib/recording/window.h"
#include "lib/symbols/symbolizer.h"
#include "worker/sandbox/worker.h"

namespace profd {

struct SymbolUsage {
  uint64_t tables = 0;
  uint64_t disk_bytes = 0;
  uint64_t disk_limit = 0;
  uint64_t memory_bytes = 0;  // Tables that the disk has not taken.
  uint64_t pending = 0;       // Files that wait to be read.
  uint64_t extracted_total = 0;
  uint64_t failed_total = 0;
  uint64_t evicted_total = 0;
  std::vector<std::string> warnings;  // Each with its remedy.
};

// Thread-safe. Only NewSymbolizer's result and CopyForWindow ever wait.
class SymbolStore {
 public:
  virtual ~SymbolStore() = default;

  // Uses `state_dir`/symbols, or memory if that cannot be written. The worker must know
  // SymbolJobs() and BinaryJobs(), and outlive the store.
  static Result<std::unique_ptr<SymbolStore>> Open(const std::string& state_dir, Worker& worker,
                                                   const SymbolsConfig& config);

  // For Inspector::Options and Recorder::Hooks.
  virtual void OnFile(const InspectedFile& file) = 0;
  virtual void OnJit(const ProcessHandle& process, bool ended) = 0;
  virtual void OnKernelSymbols() = 0;
  // Tells which tables the recording uses. Over budget, the longest unused of the user with the
  // most go first.
  virtual void OnBlock(const std::shared_ptr<const SegmentHeader>& header,
                       const std::shared_ptr<const Block>& block, bool last) = 0;

  virtual void Reconfigure(const SymbolsConfig& config) = 0;
  virtual SymbolUsage usage() const = 0;

  // It waits a few seconds for tables that are being extracted, and rereads the perf maps of live
  // processes. For a kept capture, pass the `directory` that CopyForWindow filled.
  virtual std::unique_ptr<Symbolizer> NewSymbolizer(const std::string& boot_id,
                                                    const std::string& directory = "") = 0;
  // The same for this boot. It finds no source lines, which are parsed anew for each query.
  virtual std::unique_ptr<Symbolizer> NewSymbolizerWithoutLines() = 0;

  // The table that is held now, without a wait for any other. Null if there is none.
  virtual TablePtr HeldTable(const std::string& /*key*/) { return nullptr; }

  // Whether the table that is held now has no more than the file exports, and no other is on its
  // way.
  virtual bool HasOnlyExports(const std::string& key) = 0;

  // Links or copies each table that the window needs into `directory`, which it creates and syncs.
  // Returns how many are lost, or kUnavailable while some are being read; a later call adds those.
  virtual Result<uint64_t> CopyForWindow(const Window& window, const Filter& filter,
                                         const std::string& directory) = 0;

  // Adds the window's source lines to that directory, as far as a few seconds allow.
  virtual Status CopyLines(const Window& /*window*/, const Filter& /*filter*/,
                           const std::string& /*directory*/) {
    return {};
  }
};

}  // namespace profd
