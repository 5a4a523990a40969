// A sample gets nothing from a page that is not in memory, such as the untouched part of an array
// on the stack. Reading that page once brings it in for the samples that follow.
#pragma once

#include <memory>
#include <set>

#include "daemon/base/lane_pool.h"
#include "worker/sandbox/cpu_budget.h"

namespace profd {

// For the recording thread. No call waits for a process.
class AbsentPages {
 public:
  explicit AbsentPages(std::shared_ptr<CpuBudget> budget);

  // At most once a second for a thread.
  void BringIn(int32_t tid, uint32_t user, uint64_t address, Nanos time);

 private:
  const std::shared_ptr<CpuBudget> budget_;
  Nanos second_ends_ = 0;
  std::set<int32_t> tids_;  // Of this second.
  LanePool readers_;
};

}  // namespace profd
