#pragma once

#include <cstdint>
#include <ctime>
#include <limits>
#include <optional>

namespace profd {

// A duration, or a time on CLOCK_MONOTONIC. Times since the Unix epoch have "wall" in their name.
using Nanos = int64_t;

inline constexpr Nanos kMicrosecond = 1000;
inline constexpr Nanos kMillisecond = 1000 * kMicrosecond;
inline constexpr Nanos kSecond = 1000 * kMillisecond;
inline constexpr Nanos kMinute = 60 * kSecond;
inline constexpr Nanos kHour = 60 * kMinute;
inline constexpr Nanos kDay = 24 * kHour;
inline constexpr Nanos kNever = std::numeric_limits<Nanos>::max();

Nanos MonotonicNow();
Nanos WallNow();
Nanos BootNow();  // Unlike the monotonic clock, it counts time spent suspended.
Nanos ThreadCpuTime();
// Empty for the CPU clock of a process or thread that is gone.
std::optional<Nanos> ReadClock(clockid_t clock);

inline double ToSeconds(Nanos duration) { return static_cast<double>(duration) / kSecond; }
inline timespec ToTimespec(Nanos time) { return {time / kSecond, time % kSecond}; }

}  // namespace profd
