// Finds where a noisy series leaves its level. Positions count its points.
#pragma once

#include <span>
#include <vector>

namespace profd::explain {

// What counts as a change.
struct Sensitivity {
  double least = 0;        // In the series' unit.
  double least_area = 0;   // The same, times points.
  double least_share = 0;  // Of the level before.
  double noise = 0;        // The standard deviation of a point's square root from sampling alone.
  // A rise after a dip only ends that, unless the level before the dip was a program's warm-up.
  bool warms_up = true;
};

struct Episode {
  size_t baseline = 0;  // The level before it held in [baseline, calm_until).
  size_t calm_until = 0;
  size_t begin = 0;
  size_t end = 0;
  double usual = 0;
  double level = 0;

  bool rises() const { return level > usual; }
};

// An episode within another comes after it.
std::vector<Episode> FindEpisodes(std::span<const float> values, const Sensitivity& sensitivity);

// Above 1 for a rise that counts, and under -1 for such a fall.
double Departure(double usual, double level, const Sensitivity& sensitivity);

// The episode's `usual`, or the median of the rest of the series if that lies toward its level. A
// series that wanders may just have been low before.
double TypicalLevel(std::span<const float> values, const Episode& episode);

// Whether the rest of the series differs about as much from one such time to another.
bool IsWithinWandering(std::span<const float> values, const Episode& episode);

// The places at which the series rises at least about as far and as long as in an episode.
struct Likes {
  size_t count = 0;  // With the episode itself.
  size_t first = 0;
  size_t last = 0;
  size_t points = 0;
};
Likes FindLikes(std::span<const float> values, const Episode& episode);

// The runs in which a size only grows. `sizes` is 0 where there is no reading.
std::vector<Episode> FindGrowths(std::span<const float> sizes);

}  // namespace profd::explain
