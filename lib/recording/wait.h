// Threads that are off the CPUs. A pass looks at all of them, several times a second.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/clock.h"

namespace profd {

// The numbers are stored on disk.
enum class WaitReason : uint8_t {
  kRunning,  // Not a wait.
  kCpu,
  kThrottled,
  kLock,
  kCondition,
  kDisk,
  kMemory,
  kNetwork,
  kPipe,
  kChild,
  kSleep,
  kPoll,
  kStopped,
  kOther,
};

inline constexpr std::string_view kWaitReasonNames[] = {
    "running", "cpu",  "throttled", "lock",  "condition", "disk",    "memory",
    "network", "pipe", "child",     "sleep", "poll",      "stopped", "other"};

constexpr std::string_view NameOf(WaitReason reason) {
  return kWaitReasonNames[static_cast<size_t>(reason)];
}

// Never kRunning.
constexpr std::optional<WaitReason> FindWaitReason(std::string_view name) {
  for (size_t i = 1; i < std::size(kWaitReasonNames); ++i) {
    if (kWaitReasonNames[i] == name) return static_cast<WaitReason>(i);
  }
  return std::nullopt;
}

// What the recorder could tell of a wait. The names of its frames may tell more.
struct WaitKind {
  WaitReason reason = WaitReason::kOther;
  bool awaits_work = false;        // Idle threads wait in this way too.
  bool resting = false;            // It awaits work, and the thread has done next to nothing.
  bool holder_is_process = false;  // The holder stands for its whole process.
  bool holder_is_guess = false;    // The holder is right if the stack is in a glibc lock.

  bool operator==(const WaitKind&) const = default;
};

// A thread that has awaited work for this long is idle, however busy it was before.
inline constexpr Nanos kIdleAfter = 10 * kSecond;

inline constexpr uint32_t kNoHolder = UINT32_MAX;

// Indexes are into a segment's dictionary.
struct Wait {
  uint32_t thread = 0;
  uint32_t stack = 0;
  uint32_t holder = kNoHolder;  // A thread.
  WaitKind kind;
  Nanos since = 0;  // The first pass that saw it, which may be in an earlier segment.

  bool operator==(const Wait&) const = default;
};

// A wait, and the passes of one segment that saw it.
struct WaitSpan : Wait {
  uint32_t first_pass = 0;
  uint32_t end_pass = 0;
};

struct WaitTable {
  std::vector<Nanos> passes;    // In order.
  std::vector<WaitSpan> spans;  // In the order of their first passes.
};

// A pass stands for the time that is nearer to it than to any other, up to this far away.
inline constexpr Nanos kPassReach = 2 * kSecond;

// How waits were sampled during a block.
struct WaitSampling {
  uint32_t lowered_rate = 0;  // Passes a second, if the cost limit has more than halved them.
  std::string why_absent;     // Set if there were no passes.

  bool operator==(const WaitSampling&) const = default;
};

}  // namespace profd
