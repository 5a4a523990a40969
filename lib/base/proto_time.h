// Between Nanos and protobuf's Timestamp and Duration.
#pragma once

#include <algorithm>
#include <cstdint>

#include "lib/base/clock.h"

namespace profd {

// Clamped, so that differences of a host's answers cannot overflow.
template <typename Message>
Nanos NanosOf(const Message& message) {
  constexpr int64_t kMostSeconds = 7'500'000'000;
  constexpr int64_t kLeastSeconds = -1'500'000'000;
  return std::clamp(message.seconds(), kLeastSeconds, kMostSeconds) * kSecond + message.nanos();
}

// Before 1970 too, a Timestamp's nanoseconds count forward. A Duration must not be negative.
template <typename Message>
void SetNanos(Message* message, Nanos value) {
  const Nanos fraction = (value % kSecond + kSecond) % kSecond;
  message->set_seconds((value - fraction) / kSecond);
  message->set_nanos(static_cast<int32_t>(fraction));
}

}  // namespace profd
