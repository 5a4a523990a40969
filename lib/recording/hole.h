#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include <optional>
#include "lib/base/clock.h"

namespace profd {

// The numbers are stored on disk: add new causes at the end.
enum class HoleCause : uint8_t {
  kLostSamples,     // A sample ring overflowed. `count` samples.
  kLostTracking,    // A tracking ring overflowed; lasts until the repair. `count` records.
  kThrottled,       // The kernel paused sampling on the CPU.
  kCpuOffline,      // The CPU was offline, or back and not yet reopened.
  kLowerFrequency,  // The cost limit or the kernel's maximum rate applied. `count` Hz.
  kShorterStacks,   // The cost limit applied. `count` bytes of stack examined.
  kClockStep,       // The wall clock jumped by `count` nanoseconds.
  kSuspended,       // The host slept for `count` nanoseconds.
  kNotRecording,    // The daemon was not running.
  kEvicted,         // Recorded, and since dropped for its age or size.
  kDamaged,         // Recorded, and unreadable on disk.
  kUserShare,       // The user with ID `count` passed their share, and lost detail.
  kLostNames,       // The names of `count` binaries were dropped, or could not be loaded.
  kNotKept,         // Outside the capture or the bundle that was asked.
  kNoWaits,         // The wait sampler made no passes.
  kFewerPasses,     // Its cost limit applied. `count` passes a second.
};
inline constexpr size_t kHoleCauses = 16;

// A span of time in which the recording is missing something.
struct Hole {
  HoleCause cause = HoleCause::kLostSamples;
  Nanos begin = 0;
  Nanos end = 0;     // Equal to `begin` for what takes no monotonic time.
  int32_t cpu = -1;  // -1 for all.
  int64_t count = 0;

  bool operator==(const Hole&) const = default;
};

// Whether `count` is a setting in force or a user, rather than an amount that adds up.
constexpr bool CountIsLevel(HoleCause cause) {
  return cause == HoleCause::kLowerFrequency || cause == HoleCause::kShorterStacks ||
         cause == HoleCause::kUserShare || cause == HoleCause::kFewerPasses;
}

// Whether it leaves waits whole.
constexpr bool IsAboutCpuSamples(HoleCause cause) {
  using enum HoleCause;
  return cause == kLostSamples || cause == kThrottled || cause == kCpuOffline ||
         cause == kLowerFrequency || cause == kShorterStacks;
}

// Bursts of loss that are closer than this are recorded as one.
inline constexpr Nanos kHoleJoinGap = 100 * kMillisecond;

// The part of the hole in [begin, end), if it has any.
std::optional<Hole> ClipHole(Hole hole, Nanos begin, Nanos end);

// Appends the hole, or widens an earlier one of its cause and CPU that is at most `gap` away.
void AppendHole(std::vector<Hole>& holes, const Hole& hole, Nanos gap);

// "lost_samples" and so on.
constexpr std::string_view NameOf(HoleCause cause) {
  constexpr std::string_view kNames[kHoleCauses] = {
      "lost_samples",    "lost_tracking",  "throttled",  "cpu_offline",
      "lower_frequency", "shorter_stacks", "clock_step", "suspended",
      "not_recording",   "evicted",        "damaged",    "user_share",
      "lost_names",      "not_kept",       "no_waits",   "fewer_passes"};
  return kNames[static_cast<size_t>(cause)];
}

}  // namespace profd
