#pragma once

#include <algorithm>

#include "lib/base/clock.h"

namespace profd::explain {

// [begin, end)
struct Span {
  Nanos begin = 0;
  Nanos end = 0;

  Nanos length() const { return std::max<Nanos>(end - begin, 0); }
  double seconds() const { return ToSeconds(length()); }
  bool Holds(Nanos time) const { return begin <= time && time < end; }
  Span Within(Span other) const { return {std::max(begin, other.begin), std::min(end, other.end)}; }
  bool Overlaps(Span other) const { return Within(other).length() > 0; }
  Span Widened(Nanos margin) const { return {begin - margin, end + margin}; }
};

}  // namespace profd::explain
