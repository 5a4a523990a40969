#include "daemon/record/pipeline/pass_schedule.h"

#include <algorithm>
#include <cmath>

namespace profd {
namespace {

// The rest of the limit is for what a pass causes later: waking up, encoding and writing.
constexpr double kShareForPasses = 0.75;
constexpr double kShareForSearches = 0.25;  // Of that.
constexpr double kWeightOfLatest = 0.2;
constexpr Nanos kLongestGap = kSecond;
constexpr Nanos kLeastJitter = kSecond / 10;
constexpr double kOverwhelmingCost = 200 * kMillisecond;

}  // namespace

void PassSchedule::Configure(const WaitsConfig& config, size_t cpus) {
  frequency_ = std::max(config.frequency, 1U);
  allowance_ = config.max_cpu_percent / 100 * static_cast<double>(cpus) * kShareForPasses;
}

Nanos PassSchedule::MeanGap() const {
  const double affordable = allowance_ > 0 ? usual_cost_ / allowance_ : 0;
  return std::max(kSecond / frequency_,
                  static_cast<Nanos>(std::min<double>(affordable, kLongestGap)));
}

uint32_t PassSchedule::lowered_rate() const {
  const auto rounded = static_cast<uint32_t>(std::lround(rate()));
  return 2 * rounded < frequency_ ? rounded : 0;
}

void PassSchedule::NotePass(Nanos began, Nanos cost) {
  // The first pass takes every thread's stack, which says nothing of the next.
  if (passes_++ > 0) usual_cost_ += (static_cast<double>(cost) - usual_cost_) * kWeightOfLatest;
  // Random gaps keep the passes from falling in step with a periodic thread.
  const Nanos mean = MeanGap();
  const Nanos longest = std::min(mean * 3 / 2, kLongestGap);
  const Nanos shortest = std::min(2 * mean - longest, kLongestGap - kLeastJitter);
  // However long passes take, they leave half of their CPU to others.
  next_pass_ =
      began + std::max(std::uniform_int_distribution(shortest, longest)(random_), 2 * cost);
}

bool PassSchedule::overwhelmed() const { return allowance_ > 0 && usual_cost_ > kOverwhelmingCost; }

void PassSchedule::NoteSearch(Nanos now, Nanos cost) {
  const double pause =
      allowance_ > 0 ? static_cast<double>(cost) / (allowance_ * kShareForSearches) : 0;
  next_search_ = now + static_cast<Nanos>(std::min<double>(pause, kHour));
}

}  // namespace profd
