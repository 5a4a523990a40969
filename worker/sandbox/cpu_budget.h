// sampling.max_cpu_percent: what profd spends unasked, and how much of it reading files may take.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <string_view>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/real_time.h"

namespace profd {

enum class CostPart : uint8_t { kSamples, kTracking, kHistory, kReading };
inline constexpr size_t kCostParts = 4;

constexpr std::string_view NameOf(CostPart part) {
  constexpr std::string_view kNames[kCostParts] = {"samples", "tracking", "history", "reading"};
  return kNames[static_cast<size_t>(part)];
}

// Each user has an allowance for each of these, so that one large symbol table does not cost the
// next program its identity or its stacks.
enum class Allowance : uint8_t {
  kLookUp,
  kIdentity,
  kRules,
  kSymbols,
  kSideFiles,  // Debug files, the maps of JIT compilers, and text that was moved.
  kRuntimes,   // The memory of JVMs.
  // What had no allowance and could wait no longer. Too much of it closes kIdentity, by which all
  // such work comes in.
  kOverdue,
};

struct CostReport {
  std::array<Nanos, kCostParts> total{};
  std::array<double, kCostParts> recent{};  // In CPUs, over about the last minute.
  std::vector<uint32_t> overdrawn;          // The users for whom some reading is held back.
};

// Reading gets what the other parts leave of the limit, and never takes from them. It is paid for
// from allowances that start full, and that are refilled in equal shares. Thread-safe.
class CpuBudget {
 public:
  // Of the limit: the most for samples and history, and the least for reading.
  static constexpr double kRecordingShare = 0.75;
  static constexpr double kLeastReadingShare = 0.15;

  // In CPUs. 0 is no limit.
  void SetLimit(double cpus);

  void Charge(CostPart part, Nanos cpu_time);
  void Charge(uint32_t user, Allowance allowance, Nanos cpu_time);
  // Whether any of the allowance is left. The job that overdraws it runs to its end.
  bool Allows(uint32_t user, Allowance allowance) const;

  // Call about once a second, with the time since the last call.
  void Refill(Nanos elapsed);

  Nanos total(CostPart part) const;
  CostReport Report() const;

 private:
  using Parts = std::array<Nanos, kCostParts>;
  using Spent = std::map<Allowance, Nanos>;

  bool IsUsedUp(const Spent& spent, Allowance allowance) const;
  void Distribute(Nanos income);

  mutable InheritingMutex mutex_;
  double limit_ = 0;
  std::map<uint32_t, Spent> spent_;  // Of each allowance that is not full.
  Parts total_{};
  // When, on a clock that Refill moves, the totals were what.
  std::deque<std::pair<Nanos, Parts>> past_ = {{}};
};

// The CPU time that the calling thread and its jobs in the worker have used since its last call.
Nanos TakeThreadCost();
// For the worker, on the thread that waited for the job.
void AddThreadCost(Nanos cpu_time);

}  // namespace profd
