#include "lib/recording/hole.h"

#include <algorithm>

namespace profd {

std::optional<Hole> ClipHole(Hole hole, Nanos begin, Nanos end) {
  const bool instant = hole.begin == hole.end;
  if (hole.begin >= end || hole.end < begin || (hole.end == begin && !instant)) return std::nullopt;
  hole.begin = std::max(hole.begin, begin);
  hole.end = std::min(hole.end, end);
  return hole;
}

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
  // Damaged counts may overflow, which must wrap.
  if (!count_is_level)
    earlier->count = static_cast<int64_t>(static_cast<uint64_t>(earlier->count) + hole.count);
}

}  // namespace profd
