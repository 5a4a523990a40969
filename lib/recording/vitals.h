#pragma once

#include "lib/base/clock.h"

namespace profd {

// The host's vital signs over the second that ends at `time`, in percent, stored to a hundredth.
// Negative where the host does not report one.
struct Vitals {
  Nanos time = 0;
  float cpu_busy = -1;
  float cpu_steal = -1;
  float cpu_iowait = -1;
  float cpu_pressure = -1;
  float memory_pressure = -1;
  float io_pressure = -1;
};

// In the order in which they are stored.
inline constexpr float Vitals::* kVitalSigns[] = {&Vitals::cpu_busy,        &Vitals::cpu_steal,
                                                  &Vitals::cpu_iowait,      &Vitals::cpu_pressure,
                                                  &Vitals::memory_pressure, &Vitals::io_pressure};

}  // namespace profd
