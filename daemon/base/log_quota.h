#pragma once

#include <mutex>

#include "lib/base/clock.h"
#include "lib/base/log.h"

namespace profd {

// For lines that any user can cause, which must neither fill the disk nor push out other lines.
// Thread-safe.
class LogQuota {
 public:
  // The level of the next line: info for the first few of each minute, and then debug.
  LogLevel Take() {
    constexpr int kLinesPerMinute = 30;
    const std::lock_guard lock(mutex_);
    if (const Nanos now = MonotonicNow(); now >= minute_ends_) {
      minute_ends_ = now + kMinute;
      left_ = kLinesPerMinute;
    }
    if (left_ == 0) return LogLevel::kDebug;
    --left_;
    return LogLevel::kInfo;
  }

 private:
  std::mutex mutex_;
  Nanos minute_ends_ = 0;
  int left_ = 0;
};

}  // namespace profd
