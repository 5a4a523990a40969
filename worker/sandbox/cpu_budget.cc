#include "worker/sandbox/cpu_budget.h"

#include <algorithm>
#include <utility>

namespace profd {
namespace {

// A full allowance is this long a time at the limit. On a small host that would be too little for
// the libraries of a few large programs.
constexpr Nanos kSavedFor = 30 * kSecond;
constexpr Nanos kLeastBurst = kSecond;
constexpr int kOverdueBursts = 5;
constexpr Nanos kRecent = kMinute;
constexpr int kMostPasses = 8;

Nanos Times(double factor, Nanos time) {
  return static_cast<Nanos>(factor * static_cast<double>(time));
}

// Where the thread's own clock would stand if nothing were left to take.
Nanos& TakenUpTo() {
  thread_local Nanos taken = 0;
  return taken;
}

}  // namespace

void CpuBudget::SetLimit(double cpus) {
  const std::lock_guard lock(mutex_);
  limit_ = cpus;
  if (past_.size() == 1) past_.front().second = total_;  // Starting up is no rate.
  if (limit_ <= 0) spent_.clear();
}

void CpuBudget::Charge(CostPart part, Nanos cpu_time) {
  const std::lock_guard lock(mutex_);
  total_[static_cast<size_t>(part)] += cpu_time;
}

void CpuBudget::Charge(uint32_t user, Allowance allowance, Nanos cpu_time) {
  const std::lock_guard lock(mutex_);
  total_[static_cast<size_t>(CostPart::kReading)] += cpu_time;
  if (limit_ > 0) spent_[user][allowance] += cpu_time;
}

bool CpuBudget::IsUsedUp(const Spent& spent, Allowance allowance) const {
  const Nanos burst = std::max(Times(limit_, kSavedFor), kLeastBurst);
  const auto entry = spent.find(allowance);
  return entry != spent.end() &&
         entry->second >= burst * (allowance == Allowance::kOverdue ? kOverdueBursts : 1);
}

bool CpuBudget::Allows(uint32_t user, Allowance allowance) const {
  const std::lock_guard lock(mutex_);
  const auto of_user = spent_.find(user);
  if (of_user == spent_.end()) return true;
  return !IsUsedUp(of_user->second, allowance) &&
         !(allowance == Allowance::kIdentity && IsUsedUp(of_user->second, Allowance::kOverdue));
}

void CpuBudget::Refill(Nanos elapsed) {
  const std::lock_guard lock(mutex_);
  const auto [then, before] = past_.back();
  const Nanos whole = Times(limit_, elapsed);
  Nanos left = whole;
  for (const CostPart part : {CostPart::kSamples, CostPart::kTracking, CostPart::kHistory}) {
    left -= total_[static_cast<size_t>(part)] - before[static_cast<size_t>(part)];
  }
  Distribute(std::max(left, Times(kLeastReadingShare, whole)));
  past_.emplace_back(then + elapsed, total_);
  while (past_.back().first - past_[1].first >= kRecent) past_.pop_front();
}

// What one pass cannot place, because an allowance became full, the next gives to the others.
void CpuBudget::Distribute(Nanos income) {
  for (int pass = 0; pass < kMostPasses && income > 0 && !spent_.empty(); ++pass) {
    const Nanos for_user = income / std::ssize(spent_);
    for (auto& [user, allowances] : spent_) {
      for (auto& [allowance, spent] : allowances) {
        const Nanos repaid = std::min(spent, for_user / std::ssize(allowances));
        spent -= repaid;
        income -= repaid;
      }
      std::erase_if(allowances, [](const auto& entry) { return entry.second == 0; });
    }
    std::erase_if(spent_, [](const auto& entry) { return entry.second.empty(); });
  }
}

Nanos CpuBudget::total(CostPart part) const {
  const std::lock_guard lock(mutex_);
  return total_[static_cast<size_t>(part)];
}

CostReport CpuBudget::Report() const {
  const std::lock_guard lock(mutex_);
  CostReport report{total_};
  const Nanos span = std::max(past_.back().first - past_.front().first, kSecond);
  for (size_t part = 0; part < kCostParts; ++part) {
    report.recent[part] =
        ToSeconds(past_.back().second[part] - past_.front().second[part]) / ToSeconds(span);
  }
  for (const auto& of_user : spent_) {
    const auto is_used_up = [&](const auto& entry) {
      return IsUsedUp(of_user.second, entry.first);
    };
    if (std::ranges::any_of(of_user.second, is_used_up)) report.overdrawn.push_back(of_user.first);
  }
  return report;
}

Nanos TakeThreadCost() {
  const Nanos now = ThreadCpuTime();
  return now - std::exchange(TakenUpTo(), now);
}

void AddThreadCost(Nanos cpu_time) { TakenUpTo() -= cpu_time; }

}  // namespace profd
