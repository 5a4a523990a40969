#pragma once

#include <algorithm>

#include "buffer/timeline.h"

namespace profd {

// The age of something from an earlier boot, whose clock may never have been set.
inline Nanos AgeFromEarlierBoot(Nanos wall_time, Now now) {
  constexpr Nanos kYear2020 = 1'577'836'800 * kSecond;
  return std::max(wall_time < kYear2020 ? 0 : now.wall - wall_time, now.monotonic);
}

}  // namespace profd
