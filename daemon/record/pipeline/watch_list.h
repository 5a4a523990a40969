#pragma once

#include <memory>
#include <vector>

#include "daemon/record/pipeline/recorder.h"
#include "daemon/record/process/process.h"
#include "lib/base/real_time.h"

namespace profd {

// Times the exec and exit of watched processes, and tags them so that descendants inherit the tag.
class WatchList {
 public:
  // For any thread.
  std::unique_ptr<CommandWatch> Add(int32_t pid);

  // For the recording thread.
  void OnExec(Process& process);
  void OnEnd(const Process& process);

 private:
  struct Watched;
  class Handle;
  template <typename Visit>
  void ForEachWatchOf(int32_t pid, Visit&& visit);

  InheritingMutex mutex_;
  std::vector<std::weak_ptr<Watched>> watches_;
  Nanos latest_id_ = 0;
};

}  // namespace profd
