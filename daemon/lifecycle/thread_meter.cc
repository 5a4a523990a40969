#include "lifecycle/thread_meter.h"

#include <utility>

#include "base/file.h"
#include "base/text.h"

namespace profd {
namespace {

// As pthread_getcpuclockid makes it, which takes a handle and not a number.
clockid_t ClockOfThread(uint32_t tid) { return static_cast<clockid_t>(~tid << 3 | 6); }

std::optional<clockid_t> FindClock(const std::string& name) {
  for (const std::string& task : ListDirectory("/proc/self/task").value_or({})) {
    const auto tid = ParseInteger<uint32_t>(task);
    if (tid && ReadFile("/proc/self/task/" + task + "/comm").value_or("") == name + "\n") {
      return ClockOfThread(*tid);
    }
  }
  return std::nullopt;
}

}  // namespace

Nanos ThreadMeter::Take() {
  if (!clock_) clock_ = FindClock(name_);
  timespec time{};
  if (!clock_ || clock_gettime(*clock_, &time) != 0) return 0;
  const Nanos total = time.tv_sec * kSecond + time.tv_nsec;
  return total - std::exchange(taken_, total);
}

}  // namespace profd
