#pragma once

#include <google/protobuf/duration.pb.h>
#include <google/protobuf/timestamp.pb.h>

#include <algorithm>

#include "base/clock.h"

namespace profd::client {

// For a Timestamp or a Duration. Clamped, so that differences of a host's answers cannot overflow.
template <typename Message>
Nanos NanosOf(const Message& message) {
  constexpr int64_t kMostSeconds = 7'500'000'000;
  constexpr int64_t kLeastSeconds = -1'500'000'000;
  return std::clamp(message.seconds(), kLeastSeconds, kMostSeconds) * kSecond + message.nanos();
}

// `value` is not negative.
template <typename Message>
void SetNanos(Message* message, Nanos value) {
  message->set_seconds(value / kSecond);
  message->set_nanos(static_cast<int32_t>(value % kSecond));
}

}  // namespace profd::client
