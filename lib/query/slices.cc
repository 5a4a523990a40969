#include "lib/query/slices.h"

#include <algorithm>

namespace profd {
namespace {

// In a long window, one point of vital signs stands for up to this share of it.
constexpr Nanos kVitalsPerWindow = 4096;

bool StopsAllSampling(const Hole& hole) {
  return hole.cause == HoleCause::kNotRecording || hole.cause == HoleCause::kEvicted ||
         hole.cause == HoleCause::kDamaged || hole.cause == HoleCause::kNoWaits;
}

}  // namespace

std::vector<Slice> CutIntoSlices(Nanos begin, Nanos end, Nanos step, Nanos wall_offset,
                                 std::span<const Hole> holes, std::span<const Vitals> vitals) {
  std::vector<Slice> slices;
  for (Nanos time = begin; time < end; time += step) {
    const Nanos length = std::min(step, end - time);
    slices.push_back({.wall_begin = time + wall_offset, .length = length, .recorded = length});
  }
  const auto for_each_overlap = [&](Nanos from, Nanos to, auto&& visit) {
    for (from = std::max(from, begin), to = std::min(to, end); from < to;) {
      const Nanos index = (from - begin) / step;
      const Nanos next = std::min(to, begin + (index + 1) * step);
      visit(static_cast<size_t>(index), next - from);
      from = next;
    }
  };

  // Holes of different causes may overlap.
  Nanos missing_until = begin;
  for (const Hole& hole : holes) {
    if (!StopsAllSampling(hole)) continue;
    for_each_overlap(std::max(hole.begin, missing_until), hole.end,
                     [&](size_t index, Nanos overlap) { slices[index].recorded -= overlap; });
    missing_until = std::max(missing_until, hole.end);
  }

  // The extra half bridges a reading that came late.
  const Nanos reach = std::max(kSecond, (end - begin) / kVitalsPerWindow) * 3 / 2;
  for (const auto sign : kVitalSigns) {
    std::vector<double> covered(slices.size());
    Nanos previous = begin;
    for (const Vitals& point : vitals) {
      const Nanos from = std::max(previous, point.time - reach);
      previous = point.time;
      if (point.*sign < 0) continue;
      for_each_overlap(from, point.time, [&](size_t index, Nanos overlap) {
        float& mean = slices[index].vitals.*sign;
        covered[index] += ToSeconds(overlap);
        mean = std::max(mean, 0.0F);
        mean += (point.*sign - mean) * static_cast<float>(ToSeconds(overlap) / covered[index]);
      });
    }
  }
  return slices;
}

Nanos RoundStep(Nanos span, size_t most) {
  for (Nanos decade = kMillisecond;; decade *= 10) {
    for (const Nanos step : {decade, 2 * decade, 5 * decade}) {
      if ((span + step - 1) / step <= static_cast<Nanos>(most)) return step;
    }
  }
}

Nanos RecordedTime(std::span<const Slice> slices) {
  Nanos recorded = 0;
  for (const Slice& slice : slices) recorded += slice.recorded;
  return recorded;
}

uint64_t TotalWeight(std::span<const Slice> slices) {
  uint64_t weight = 0;
  for (const Slice& slice : slices) weight += slice.weight;
  return weight;
}

}  // namespace profd
