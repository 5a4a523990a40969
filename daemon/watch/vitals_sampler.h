#pragma once

#include <array>
#include <optional>
#include <string>

#include "daemon/watch/host_files.h"
#include "lib/recording/vitals.h"

namespace profd {

// Turns the host's counters into percentages of the time since the last sample.
class VitalsSampler {
 public:
  VitalsSampler(const std::string& proc, Nanos now);

  Vitals Sample(Nanos now);

 private:
  CounterFile stat_;
  std::array<CounterFile, 3> pressures_;
  Nanos last_ = 0;
  std::optional<CpuTimes> times_;
  std::array<std::optional<uint64_t>, 3> stalls_;
};

}  // namespace profd
