#pragma once

#include <algorithm>
#include <utility>

#include "lib/recording/window.h"

namespace profd {

// Clips holes to the window, and joins ever more distant ones to bound their number.
class HoleList {
 public:
  explicit HoleList(const Window& window) : begin_(window.begin), end_(window.end) {}

  void Add(const Hole& hole) {
    const std::optional<Hole> part = ClipHole(hole, begin_, end_);
    if (!part) return;
    AppendHole(holes_, *part, gap_);
    while (holes_.size() > kMostHoles && gap_ < end_ - begin_) {
      gap_ = std::max(gap_ * 4, kSecond);
      for (const Hole& old : std::exchange(holes_, {})) AppendHole(holes_, old, gap_);
    }
  }

  // Holes of many CPUs or levels cannot be joined. So many say enough, and more would be slow.
  bool full() const { return holes_.size() > 2 * kMostHoles; }

  void AddGap(HoleCause cause, Nanos begin, Nanos end) {
    if (std::min(end, end_) - std::max(begin, begin_) >= kShortestGap) Add({cause, begin, end});
  }

  // The time from `covered` to the segment's start.
  void AddGapBefore(const SegmentRef& ref, Nanos covered) {
    AddGap(HoleCause::kNotRecording, covered, std::min(ref.run_started, ref.begin));
    AddGap(HoleCause::kEvicted, std::max(covered, ref.run_started), ref.begin);
  }

  std::vector<Hole> Finish() {
    std::ranges::stable_sort(holes_, {}, &Hole::begin);
    return std::move(holes_);
  }

 private:
  static constexpr size_t kMostHoles = 4096;
  // Converting between clocks is a little inexact, which must not show as a hole.
  static constexpr Nanos kShortestGap = kMillisecond;

  Nanos begin_;
  Nanos end_;
  Nanos gap_ = 0;
  std::vector<Hole> holes_;
};

}  // namespace profd
