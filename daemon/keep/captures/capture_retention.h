// Which captures go. What triggers and alerts make has no bearing on those that people asked for.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "daemon/keep/captures/capture.h"

namespace profd {

// Of those that people asked for, and again of the others.
inline constexpr size_t kMaxCaptures = 4096;

struct RetentionInput {
  std::vector<const Capture*> captures;  // Oldest first.
  CapturesConfig config;
  std::function<Nanos(const Capture&)> age_of;
};

struct Eviction {
  enum Limit : uint8_t { kAge, kDisk, kCount };

  const Capture* capture;
  Limit limit;
};

// The most that the `bytes` of `capture` may be, by evicting all that it is allowed to.
uint64_t RoomFor(const Capture& capture, const RetentionInput& input);

// What has to go for the limits to hold. Not `newcomer`, and never a pending one.
std::vector<Eviction> ChooseEvictions(const RetentionInput& input, const Capture* newcomer);

}  // namespace profd
