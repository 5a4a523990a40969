#include "lib/recording/hole.h"

#include <algorithm>

namespace profd {

void AppendHole(std::vector<Hole>& holes, const Hole& hole, Nanos gap) {
  const auto earlier = std::find_if(holes.rbegin(), holes.rend(), [&](const Hole& other) {
    // Several users can be over their shares at once.
    return other.cause == hole.cause && other.cpu == hole.cpu &&
           (hole.cause != HoleCause::kUserShare || other.count == hole.count);
  });
  const bool count_is_level = CountIsLevel(hole.cause);
  if (earlier == holes.rend() || hole.begin - earlier->end > gap ||
      earlier->begin - hole.end > gap || (count_is_level && earlier->count != hole.count)) {
    holes.push_back(hole);
    return;
  }
  earlier->begin = std::min(earlier->begin, hole.begin);
  earlier->end = std::max(earlier->end, hole.end);
  if (!count_is_level) earlier->count += hole.count;
}

}  // namespace profd
