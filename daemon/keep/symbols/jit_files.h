// The files in which one process names its JIT code, and how they grow.
#pragma once

#include <optional>

#include "daemon/keep/symbols/perf_map_finder.h"
#include "daemon/record/binaries/mapped_file.h"
#include "worker/names/jit_update.h"

namespace profd {

// Any method, and the destructor, may block on a stalled mount.
class JitFiles {
 public:
  // Looks for the perf map anew, opens the jitdump if there is one, and glances at both. A map that
  // is missing or refused is no failure.
  Status Find(const ProcessHandle& process);

  // Notes the sizes of the files that are held. That is what dates the lines of a map.
  Status Glance();

  // What the worker needs to read them. `first_sampled` is when JIT code was first seen to run.
  JitUpdate Update(const ProcessKey& process, Nanos first_sampled,
                   const SymbolTable* earlier) const;
  std::vector<int> Descriptors() const;
  void NoteRead();
  // For when the table has lost what was read: nothing is known of when the lines came.
  void ForgetPast();

  // Lets go of the process's filesystems.
  void Release();

  bool has_map() const { return !map_.growth.marks.empty(); }
  bool has_dump() const { return !dump_.growth.marks.empty(); }
  bool any() const { return has_map() || has_dump(); }
  bool changed() const { return map_.changed || dump_.changed; }
  uint64_t map_bytes() const { return map_.latest.size; }
  const std::optional<Error>& refusal() const { return refusal_; }
  bool process_lives() const { return finder_.process_lives(); }
  Nanos born() const { return finder_.born(); }

 private:
  struct Followed {
    int fd = -1;
    FileGrowth growth;
    Nanos glanced = 0;
    FileStamp latest;
    bool latest_is_final = false;  // Otherwise it may yet change without a new time.
    std::optional<FileStamp> read;
    bool changed = false;

    Status Glance();
  };

  Nanos MapCreated() const;

  PerfMapFinder finder_;
  UniqueFd dump_file_;
  Followed map_;
  Followed dump_;
  std::optional<Error> refusal_;
};

// The jitdump that a process has mapped, or null. It may wait for the process.
std::shared_ptr<const FileRange> FindJitDump(int32_t pid);

}  // namespace profd
