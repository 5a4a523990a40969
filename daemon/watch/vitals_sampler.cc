#include "daemon/watch/vitals_sampler.h"

#include <algorithm>
#include <utility>

namespace profd {
namespace {

// iowait can go back, and so can the rest when a CPU goes offline.
float Rise(uint64_t before, uint64_t after) {
  return after > before ? static_cast<float>(after - before) : 0;
}

}  // namespace

VitalsSampler::VitalsSampler(const std::string& proc, Nanos now)
    : stat_(proc + "/stat"),
      pressures_{CounterFile(proc + "/pressure/cpu"), CounterFile(proc + "/pressure/memory"),
                 CounterFile(proc + "/pressure/io")} {
  Sample(now);
}

Vitals VitalsSampler::Sample(Nanos now) {
  Vitals vitals{now};
  const auto elapsed = static_cast<float>(now - std::exchange(last_, now));

  const auto times = ReadCpuTimes(stat_);
  if (times.ok() && times_) {
    const float busy = Rise(times_->busy, times->busy);
    const float steal = Rise(times_->steal, times->steal);
    const float iowait = Rise(times_->iowait, times->iowait);
    if (const float all = busy + steal + iowait + Rise(times_->idle, times->idle); all > 0) {
      vitals.cpu_busy = 100 * busy / all;
      vitals.cpu_steal = 100 * steal / all;
      vitals.cpu_iowait = 100 * iowait / all;
    }
  }
  times_ = times.ok() ? std::optional(*times) : std::nullopt;

  constexpr float Vitals::* kPressures[] = {&Vitals::cpu_pressure, &Vitals::memory_pressure,
                                            &Vitals::io_pressure};
  for (size_t i = 0; i < stalls_.size(); ++i) {
    const auto stall = ReadStallTime(pressures_[i]);
    if (stall.ok() && stalls_[i] && elapsed > 0) {
      vitals.*kPressures[i] =
          std::min(100 * Rise(*stalls_[i], *stall) * kMicrosecond / elapsed, 100.0F);
    }
    stalls_[i] = stall.ok() ? std::optional(*stall) : std::nullopt;
  }
  return vitals;
}

}  // namespace profd
