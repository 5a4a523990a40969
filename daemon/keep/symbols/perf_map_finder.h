// Finds a process's /tmp/perf-PID.map, as the process itself sees /tmp and PID.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "daemon/record/process/process_handle.h"
#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd {

// Holds the map and its directory open, so both can still be read just after a container has
// ended. Any method, and the destructor, may block on a stalled mount.
class PerfMapFinder {
 public:
  // The map, valid until the next call. kNotFound if there is none; any other error says why one
  // was refused.
  Result<int> Find(const ProcessHandle& process);

  bool process_lives() const { return process_lives_; }  // As of the last Find.
  int32_t inner_pid() const { return owner_ ? owner_->inner_pid : 0; }
  Nanos born() const;  // 0 if it has never been seen.

  // Lets go of the process's filesystems.
  void Release();

 private:
  enum class Chooser { kProcess, kHost };  // Of a map's directory and number.
  struct Owner {
    int32_t inner_pid = 0;  // In its own pid namespace.
    bool in_our_pid_namespace = true;
    std::vector<uint32_t> uids;
    Nanos born_boot = 0;  // On the boot clock.
    UniqueFd tmp;
  };

  static Result<std::optional<Owner>> Examine(int32_t tid);
  Status Follow(const ProcessHandle& process);
  Result<UniqueFd> OpenMap(int directory, int32_t pid, Chooser chooser) const;

  std::optional<Owner> owner_;
  UniqueFd map_;
  bool process_lives_ = false;
};

}  // namespace profd
