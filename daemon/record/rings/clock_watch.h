#pragma once

#include <optional>

#include "lib/base/unique_fd.h"
#include "lib/recording/hole.h"

namespace profd {

// The other clocks, less the monotonic one. NTP slews all three alike, so only a step of the wall
// clock or a suspend changes these.
struct ClockOffsets {
  Nanos time = 0;  // When they were read.
  Nanos wall = 0;
  Nanos suspended = 0;
};

// Empty if the readings were too far apart to compare.
std::optional<ClockOffsets> ReadClockOffsets();

// The step or the suspend between two readings, if there was one.
std::optional<Hole> ClockChange(const ClockOffsets& before, const ClockOffsets& after);

// The clocks that recording goes by. A simulation overrides them all.
class Clock {
 public:
  virtual ~Clock() = default;
  virtual Nanos Now() const { return MonotonicNow(); }
  virtual Nanos CpuTime() const { return ThreadCpuTime(); }
  virtual std::optional<ClockOffsets> Offsets() const { return ReadClockOffsets(); }
  virtual void Sleep(Nanos duration);
};

// A descriptor that becomes readable when the wall clock is set, and at a resume.
class ClockStepAlarm {
 public:
  ClockStepAlarm();
  int fd() const { return fd_.get(); }
  void Rearm() const;

 private:
  UniqueFd fd_;
};

}  // namespace profd
