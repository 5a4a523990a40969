#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/base/lane_pool.h"
#include "worker/sandbox/cpu_budget.h"

namespace profd {

// Runs readings that may block on other threads, and hands their results to the recording thread.
class ProcReaders {
 public:
  using Merge = std::function<void()>;

  ProcReaders(std::string thread_name, LanePool::Limits limits, std::shared_ptr<CpuBudget> budget);

  // `read` runs on another thread, and may outlive its caller. What it returns runs on this one,
  // once every record from the time of the reading has been applied.
  bool Submit(uint64_t lane, std::function<Merge()> read, uint32_t user = 0);

  void MergeUntil(Nanos drained);
  void Tick() { pool_.Tick(); }

 private:
  struct Inbox;

  const std::shared_ptr<CpuBudget> budget_;
  const std::shared_ptr<Inbox> inbox_;
  LanePool pool_;
};

}  // namespace profd
