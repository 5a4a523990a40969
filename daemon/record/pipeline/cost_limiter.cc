#include "daemon/record/pipeline/cost_limiter.h"

#include <algorithm>

#include "worker/sandbox/cpu_budget.h"

namespace profd {
namespace {

constexpr uint32_t kShortStack = 8 * kKiB;
// If fixed costs alone exceed the limit, there should still be a profile.
constexpr uint32_t kLowestFrequency = 9;
constexpr int kSecondsToDegrade = 2;
constexpr int kSecondsToRecover = 3;
constexpr int kMostPatience = 30;
// Changes aim at this share of the limit, and recovery starts below the other.
constexpr double kAim = 0.8;
constexpr double kRoom = 0.55;
constexpr double kLargestStep = 8;
// Of one CPU. The rest is for tracking, and for catching up after a burst.
constexpr double kMostOfTheThread = 0.5;

}  // namespace

double RecordingLoad(double used, size_t cpus, double limit_percent) {
  return std::max(100 * used / static_cast<double>(cpus) / CpuBudget::kRecordingShare,
                  limit_percent * used / kMostOfTheThread);
}

void CostLimiter::Observe(double percent) {
  if (limit_ <= 0) return;
  seconds_since_recovery_ = std::min(seconds_since_recovery_ + 1, kMostPatience);
  if (effort_ == full_ && seconds_since_recovery_ == kMostPatience) patience_ = 0;
  seconds_over_ = percent > limit_ ? seconds_over_ + 1 : 0;
  seconds_under_ = percent < kRoom * limit_ && effort_ != full_ ? seconds_under_ + 1 : 0;
  highest_under_ = seconds_under_ > 1 ? std::max(highest_under_, percent) : percent;
  if (seconds_over_ >= kSecondsToDegrade) Degrade(percent);
  if (seconds_under_ >= kSecondsToRecover + patience_ / 2) Recover(highest_under_);
}

void CostLimiter::Degrade(double percent) {
  seconds_over_ = kSecondsToDegrade - 1;  // If this is not enough, go on at once.
  if (patience_ > 0 && seconds_since_recovery_ == kSecondsToDegrade) {
    patience_ = std::min(4 * patience_, 2 * kMostPatience);
  }
  if (effort_.stack_bytes > kShortStack) {
    effort_.stack_bytes = kShortStack;
    return;
  }
  const double factor = std::max(kAim * limit_ / percent, 1 / kLargestStep);
  effort_.frequency = std::max(static_cast<uint32_t>(effort_.frequency * factor),
                               std::min(full_.frequency, kLowestFrequency));
}

void CostLimiter::Recover(double percent) {
  seconds_under_ = 0;
  seconds_since_recovery_ = 0;
  patience_ = std::max(patience_, 1);
  if (effort_.frequency == full_.frequency) {
    effort_.stack_bytes = full_.stack_bytes;
    return;
  }
  const double factor = std::min(kAim * limit_ / std::max(percent, 1e-9), kLargestStep);
  effort_.frequency = std::min(static_cast<uint32_t>(effort_.frequency * factor), full_.frequency);
}

}  // namespace profd
