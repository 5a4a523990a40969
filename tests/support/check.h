#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <stdexcept>
#include <thread>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace profd::test {

// The value, or a failed test that shows the error.
template <typename T>
T Must(Result<T> result) {
  if (!result.ok()) throw std::runtime_error(result.error().message);
  return *std::move(result);
}

inline void Must(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.error().message);
}

inline void Sleep(Nanos duration) {
  std::this_thread::sleep_for(std::chrono::nanoseconds(duration));
}

// Polls until the condition holds. The limit is generous, since it only decides when to give up.
inline bool Eventually(const std::function<bool()>& condition, Nanos limit = 60 * kSecond) {
  for (const Nanos deadline = MonotonicNow() + limit; MonotonicNow() < deadline;) {
    if (condition()) return true;
    Sleep(50 * kMillisecond);
  }
  return condition();
}

}  // namespace profd::test
