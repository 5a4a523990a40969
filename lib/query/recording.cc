#include "lib/query/recording.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/query/convert.h"

namespace profd {

void DeclareNotKept(const Recording& recording, v1::Coverage& coverage) {
  const Window& window = recording.window;
  auto& holes = *coverage.mutable_holes();
  if (recording.not_kept_before > 0) {
    const Hole hole{HoleCause::kNotKept, window.begin - recording.not_kept_before, window.begin};
    *coverage.mutable_start() = (*holes.Add() = ToProto(hole, window.wall_offset)).start();
    std::rotate(holes.pointer_begin(), holes.pointer_end() - 1, holes.pointer_end());
  }
  if (recording.not_kept_after > 0) {
    const Hole hole{HoleCause::kNotKept, window.end, window.end + recording.not_kept_after};
    *coverage.mutable_end() = (*holes.Add() = ToProto(hole, window.wall_offset)).end();
  }
  coverage.set_complete(holes.empty());
}

v1::Window WindowAsLongAs(const Window& window, Nanos wall_begin) {
  v1::Window other;
  *other.mutable_since() = ToTimestamp(wall_begin);
  *other.mutable_until() =
      ToTimestamp(wall_begin + std::min(window.end - window.begin, kNever - wall_begin));
  return other;
}

Status CheckBaselineStart(const Window& window, Nanos wall_begin) {
  // People round the times that they type.
  constexpr Nanos kOverlapForgiven = 10 * kMillisecond;
  const Nanos length = window.end - window.begin;
  const Nanos window_wall_begin = window.begin + window.wall_offset;
  if (std::abs(wall_begin - window_wall_begin) >= length - kOverlapForgiven) return {};
  return Error{
      Code::kInvalidArgument,
      fmt::format("it starts at {} and is {} long like the window, which starts at {}, so they "
                  "would overlap; let it start no later than {}",
                  FormatWallTime(wall_begin), FormatDuration(length),
                  FormatWallTime(window_wall_begin), FormatWallTime(window_wall_begin - length))};
}

}  // namespace profd
