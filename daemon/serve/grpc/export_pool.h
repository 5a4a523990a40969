// Bounds the work that clients can cause.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>

#include "daemon/base/heap_trimmer.h"
#include "daemon/serve/grpc/call.h"
#include "daemon/serve/grpc/live_config.h"
#include "daemon/serve/grpc/quota.h"

namespace profd {

// Admits server.max_exports jobs. A few of them compute at a time, at low priority, in order of
// arrival. One whose client is slow lets the next go ahead, and one whose client reads nothing for
// server.idle_timeout is cut off.
class ExportPool {
 public:
  using Job = std::function<Status(Call& call)>;

  ExportPool(const LiveConfig& config, HeapTrimmer& trimmer, uint32_t turns = DefaultTurns());

  // Blocks until the job, which runs on another thread, is done. It must Send through the call
  // that it is given. kResourceExhausted, at once, if there is no room.
  Status Run(Call& call, const Job& job);

  // The same for a job that sends nothing, and returns its answer.
  template <typename Value>
  Result<Value> Compute(Call& call, const std::function<Result<Value>()>& job) {
    Value value{};
    PROFD_TRY(Run(call, [&](Call& /*supervised*/) -> Status {
      PROFD_ASSIGN(value, job());
      return {};
    }));
    return value;
  }

  uint32_t admitted() const { return admitted_.used(); }

 private:
  class Supervised;

  static uint32_t DefaultTurns();
  Status TakeTurn(const Call& call);
  void GiveTurn();

  const LiveConfig& config_;
  HeapTrimmer& trimmer_;
  Quota admitted_;
  std::mutex mutex_;
  std::condition_variable turn_changed_;
  uint32_t free_turns_;
  std::deque<const Call*> queue_;
};

}  // namespace profd
