#pragma once

#include <algorithm>
#include <initializer_list>

#include "lib/base/clock.h"

namespace profd {

// Readers of stored files take any other time for damage. The range is over a century either way,
// yet the sum or the difference of two such times cannot overflow.
inline bool AreStorableTimes(std::initializer_list<Nanos> times) {
  constexpr Nanos kLatest = Nanos{1} << 62;
  return std::ranges::all_of(times, [](Nanos time) { return time > -kLatest && time < kLatest; });
}

}  // namespace profd
