#include "daemon/record/pipeline/absent_pages.h"

#include "daemon/record/runtimes/process_memory.h"

namespace profd {
namespace {

constexpr size_t kMostThreadsASecond = 64;
constexpr int64_t kPagesAtOnce = 4;

}  // namespace

AbsentPages::AbsentPages(std::shared_ptr<CpuBudget> budget)
    : budget_(std::move(budget)),
      readers_("profd-pages", {.threads = 3, .queued = 128, .running_per_lane = 1}) {}

void AbsentPages::BringIn(int32_t tid, uint32_t user, uint64_t address, Nanos time) {
  if (time >= second_ends_) {
    second_ends_ = time + kSecond;
    tids_.clear();
    readers_.Tick();
  }
  if (tids_.size() == kMostThreadsASecond || !tids_.insert(tid).second) return;
  const auto read = [budget = budget_, tid, address] {
    ProcessMemory(tid, kPagesAtOnce + 1).Bytes(address, kPagesAtOnce * Memory::kPageBytes);
    budget->Charge(CostPart::kTracking, TakeThreadCost());
  };
  readers_.Submit(0, MonotonicNow() + kSecond, read, user);
}

}  // namespace profd
