#include "daemon/record/pipeline/proc_readers.h"

#include <deque>
#include <mutex>

namespace profd {

// Shared with the threads, which may outlive their owner.
struct ProcReaders::Inbox {
  struct Result {
    Nanos ended;
    Merge merge;
  };
  InheritingMutex mutex;
  std::deque<Result> results;
};

ProcReaders::ProcReaders(std::string thread_name, LanePool::Limits limits,
                         std::shared_ptr<CpuBudget> budget)
    : budget_(std::move(budget)),
      inbox_(std::make_shared<Inbox>()),
      pool_(std::move(thread_name), limits) {}

bool ProcReaders::Submit(uint64_t lane, std::function<Merge()> read, uint32_t user) {
  return pool_.Submit(
      lane, kNever,
      [inbox = inbox_, budget = budget_, read = std::move(read)] {
        Merge merge = read();
        budget->Charge(CostPart::kTracking, TakeThreadCost());
        const std::lock_guard lock(inbox->mutex);
        inbox->results.push_back({MonotonicNow(), std::move(merge)});
      },
      user);
}

void ProcReaders::MergeUntil(Nanos drained) {
  while (true) {
    Merge merge;
    {
      const std::lock_guard lock(inbox_->mutex);
      if (inbox_->results.empty() || inbox_->results.front().ended > drained) return;
      merge = std::move(inbox_->results.front().merge);
      inbox_->results.pop_front();
    }
    merge();
  }
}

}  // namespace profd
