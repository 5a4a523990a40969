// Live processes and threads, as the model holds them and samples refer to them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/record/process/address_space.h"
#include "daemon/record/process/process_handle.h"
#include "daemon/record/process/traits.h"
#include "lib/recording/process_facts.h"

namespace profd {

struct ProcessRuntimes;  // See record/pipeline/runtime_tracker.h.

// One program run by one process. An exec makes a new one.
struct Process {
  ProcessKey key;
  ProcessOrigin origin = ProcessOrigin::kFound;
  int32_t parent_pid = 0;
  Nanos born = 0;  // The same across an exec, and different when a pid is reused.
  Nanos ended = kNever;
  std::string name;                // Its main thread's.
  std::vector<uint64_t> commands;  // The watched commands that it is, or descends from.

  AddressSpace space;
  std::optional<Mapping> jit_dump;  // No code runs there, but `perf inject --jit` looks for it.
  std::vector<int32_t> tids;        // Its entries in the model, ended ones included.
  uint32_t live_threads = 0;
  Nanos jit_reported = 0;

  // All of the above was known at this time, from a scan or an exec. 0 if it never was.
  Nanos known_since = 0;
  Nanos scan_requested = 0;
  Nanos scanned = 0;            // When the latest scan of it began.
  size_t scanned_mappings = 0;  // Unmapping leaves no record, so growth past this is suspect.
  bool remaps = false;          // It has had different files at one address.
  uint64_t program_at = 0;      // An address in its main program's code. 0 if unknown.
  // When and where anonymous huge pages last took the place of a file's code.
  Nanos text_replaced = 0;
  uint64_t text_at = 0;
  bool text_deferred = false;  // Such pages have not been compared, for lack of allowance.

  uint32_t user = 0;  // Whose shares it draws on, as of `user_read`.
  Nanos user_read = 0;

  std::shared_ptr<Traits> traits;  // Null for the idle task and for nameless ones.
  std::string exec_name;           // Empty if its exec was not seen.
  Nanos review_due = kNever;       // A sample from then on calls for ProcessModel::Review.
  Nanos description_due = 0;       // It is not read again before then.
  bool description_needed = false;
  uint8_t description_retries = 0;
  bool has_run = false;  // It has a CPU sample.
  bool being_described = false;
  bool script_in_doubt = false;                    // The record of an exec may have been lost.
  std::shared_ptr<const Cgroup> described_cgroup;  // For the execs of its children.

  std::shared_ptr<ProcessRuntimes> runtimes;  // Null until a sample has met one.
  std::optional<uint64_t> jvm_at;  // An address in libjvm, or 0, once it has been sought.

  // From /proc, for hosts on which samples do not carry the cgroup.
  std::shared_ptr<const Cgroup> cgroup;
  Nanos cgroup_requested = 0;
  bool cgroup_known = false;
};

// A thread while it has one name and one program. Immutable, so a waiting sample can hold it.
struct Thread {
  uint64_t serial = 0;  // Never reused.
  int32_t tid = 0;
  std::string name;
  std::shared_ptr<Process> process;
  Nanos renamed = 0;  // When a record gave it the name; 0 if it is inherited or from a scan.
};

}  // namespace profd
