// The daemon's side of one sandboxed process.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "lib/base/unique_fd.h"
#include "worker/sandbox/protocol.h"
#include "worker/sandbox/worker.h"

namespace profd::worker {

// Dropping it has the process killed, and never blocks.
struct JobProcess {
  // The job's name, limits and files. Before the fork too, since the socket holds them.
  Status Send(std::string_view job, std::span<const int> fds, std::string_view argument,
              const WorkerLimits& limits);

  // Sends the argument and returns the reply. After an error, or without a `place`, the process
  // is gone by then.
  Result<std::string> Finish(std::string_view argument, const WorkerLimits& limits, Nanos deadline);

  // What it has used since the last call, as of the last Finish.
  Nanos TakeCpuTime() { return cpu_time - std::exchange(cpu_time_taken, cpu_time); }

  bool young() const { return MonotonicNow() - started <= kReusableFor; }

  UniqueFd control;
  UniqueFd data;
  std::shared_ptr<void> place;  // Among those that may stay for another job.
  Nanos started = MonotonicNow();
  int nice = 0;
  uint64_t memory = 0;  // Its first job's limit.
  int pid = 0;
  Nanos cpu_time = 0;
  Nanos cpu_time_taken = 0;
};

}  // namespace profd::worker
