#pragma once

#include <atomic>

#include "daemon/record/rings/clock_watch.h"

namespace profd::test {

// Time passes only in Sleep, which returns at once. Any thread may call Now.
class SimulatedClock final : public Clock {
 public:
  explicit SimulatedClock(Nanos start) : now_(start) {}

  Nanos Now() const override { return now_; }
  Nanos CpuTime() const override { return cpu_time; }
  std::optional<ClockOffsets> Offsets() const override {
    return ClockOffsets{now_, wall_offset, suspended};
  }
  void Sleep(Nanos duration) override {
    if (duration > 0) now_ += duration;
  }

  Nanos cpu_time = 0;
  Nanos wall_offset = 1'700'000'000 * kSecond;
  Nanos suspended = 0;

 private:
  std::atomic<Nanos> now_;
};

}  // namespace profd::test
