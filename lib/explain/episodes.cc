#include "lib/explain/episodes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace profd::explain {
namespace {

constexpr double kLeastDeviations = 5;
constexpr size_t kShortestBaseline = 4;
constexpr size_t kShortestWarmUp = 15;
constexpr size_t kLongestWarmUp = 120;

constexpr double kShareOfDip = 0.6;
constexpr size_t kLongestPause = 5;  // Within an episode.
constexpr int kDeepestNesting = 4;

struct Piece {
  size_t begin = 0;
  size_t end = 0;
  double level = 0;

  size_t size() const { return end - begin; }
};

class Sums {
 public:
  explicit Sums(std::span<const float> values) : sums_(values.size() + 1) {
    std::inclusive_scan(values.begin(), values.end(), sums_.begin() + 1, std::plus(), 0.0);
  }
  double Of(size_t begin, size_t end) const { return sums_[end] - sums_[begin]; }
  double Mean(size_t begin, size_t end) const {
    return Of(begin, end) / static_cast<double>(end - begin);
  }

 private:
  std::vector<double> sums_;
};

double MedianOf(std::vector<float> values) {
  const auto median = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, median);
  return *median;
}

// From the steps between neighbours, of which episodes make only a few.
double NoiseOf(std::span<const float> values) {
  constexpr double kMedianStepInDeviations = 0.954;
  std::vector<float> steps(values.size() - 1);
  for (size_t i = 0; i < steps.size(); ++i) steps[i] = std::abs(values[i + 1] - values[i]);
  return MedianOf(std::move(steps)) / kMedianStepInDeviations;
}

// The run within `whole` that differs most from the rest. Its level is the square of by how much,
// in units in which one point's noise is that of the mean.
Piece OddestRun(const Sums& sums, Piece whole) {
  const auto size = static_cast<double>(whole.size());
  const double mean = sums.Mean(whole.begin, whole.end);
  Piece best{whole.begin, whole.begin};
  const auto consider = [&](size_t begin, size_t end) {
    const auto length = static_cast<double>(end - begin);
    const double excess = sums.Of(begin, end) - mean * length;
    const double spread = length * (size - length) / size;
    if (spread > 0 && excess * excess > best.level * spread) {
      best = {begin, end, excess * excess / spread};
    }
  };
  for (size_t length = 1; length < whole.size(); length *= 2) {
    for (size_t at = whole.begin; at + length <= whole.end; at += (length + 1) / 2) {
      consider(at, at + length);
    }
    consider(whole.end - length, whole.end);
  }
  for (size_t end = best.begin + 1, begin = best.begin; end <= whole.end; ++end)
    consider(begin, end);
  for (size_t begin = whole.begin, end = best.end; begin < end; ++begin) consider(begin, end);
  return best;
}

// Circular binary segmentation. Square roots have about the same sampling noise at any level.
std::vector<Piece> CutIntoLevels(std::span<const float> values, const Sums& sums, double noise) {
  std::vector<float> roots(values.size());
  std::ranges::transform(values, roots.begin(), [](float value) { return std::sqrt(value); });
  const Sums root_sums(roots);
  const double bar = std::pow(kLeastDeviations * std::max(noise, NoiseOf(roots)), 2);
  std::vector<Piece> pieces;
  for (std::vector<Piece> left = {{0, values.size()}}; !left.empty();) {
    const Piece whole = left.back();
    left.pop_back();
    if (whole.size() == 0) continue;
    if (const Piece run = OddestRun(root_sums, whole); run.level > bar) {
      left.insert(left.end(), {{run.end, whole.end}, run, {whole.begin, run.begin}});
    } else {
      pieces.push_back({whole.begin, whole.end, sums.Mean(whole.begin, whole.end)});
    }
  }
  return pieces;
}

class EpisodeFinder {
 public:
  EpisodeFinder(const Sums& sums, const Sensitivity& sensitivity)
      : sums_(sums), sensitivity_(sensitivity) {}

  void Walk(std::span<const Piece> pieces, int depth);

  std::vector<Episode> found;

 private:
  Piece WithoutCalmEnd(Piece piece, double usual) const;

  const Sums& sums_;
  const Sensitivity& sensitivity_;
};

// An episode's last point is only partly in it. If that part is small, it shares a piece with the
// few calm points that follow, which would dilute the level and make the episode seem to go on.
Piece EpisodeFinder::WithoutCalmEnd(Piece piece, double usual) const {
  if (piece.size() > kLongestPause) return piece;
  const double direction = std::copysign(1, piece.level - usual);
  while (piece.size() > 1 &&
         Departure(usual, sums_.Of(piece.end - 1, piece.end), sensitivity_) * direction < 0.5) {
    --piece.end;
  }
  piece.level = sums_.Mean(piece.begin, piece.end);
  return piece;
}

void EpisodeFinder::Walk(std::span<const Piece> pieces, int depth) {
  Piece calm = pieces.front();  // The latest run at the usual level, which is its `level`.
  size_t held = calm.size();    // How long that level has held in all.
  for (size_t i = 1; i < pieces.size();) {
    const Piece& piece = pieces[i];
    const double departure = Departure(calm.level, piece.level, sensitivity_);
    if (std::abs(departure) < 1) {
      held += piece.size();
      calm.level += (piece.level - calm.level) * static_cast<double>(piece.size()) /
                    static_cast<double>(held);
      if (calm.end != piece.begin && piece.size() >= kShortestBaseline) calm.begin = piece.begin;
      calm.end = piece.end;
      ++i;
      continue;
    }
    if (held < kShortestBaseline) {
      calm = pieces[i++];
      held = calm.size();
      continue;
    }
    // It lasts while the series is half as far out, but for pauses that are short for the baseline.
    size_t last = i;
    const size_t longest_pause = std::min(kLongestPause, held / 3);
    for (size_t next = i + 1; next < pieces.size(); ++next) {
      if (pieces[next].begin - pieces[last].end > longest_pause) break;
      const double out =
          Departure(calm.level, pieces[next].level, sensitivity_) * std::copysign(1, departure);
      const bool adjoins = next == last + 1;
      // A long tail that is barely out is the usual level again.
      const bool tail = out < 1 && (!adjoins || std::abs(departure) > 2);
      if (out >= 0.5 && !tail) last = next;
    }
    std::vector inner(&piece, &pieces[last] + 1);
    inner.back() = WithoutCalmEnd(inner.back(), calm.level);
    const Episode episode{calm.begin,       calm.end,   piece.begin,
                          inner.back().end, calm.level, sums_.Mean(piece.begin, inner.back().end)};
    const double area =
        std::abs(episode.level - episode.usual) * static_cast<double>(episode.end - episode.begin);
    if (area >= sensitivity_.least_area && (episode.rises() || held >= kShortestWarmUp))
      found.push_back(episode);
    if (depth < kDeepestNesting) Walk(inner, depth + 1);
    i = last + 1;
    // A program that warms up for long, or a recording that begins in a spike.
    if (const size_t length = episode.end - episode.begin;
        !episode.rises() && sensitivity_.warms_up && held < kLongestWarmUp &&
        length > held + (held < kShortestWarmUp ? 0 : held / 2)) {
      calm = {episode.begin, episode.end, episode.level};
      held = length;
    }
  }
}

// A heap grows in bursts. Three or more of like size, with no fall between them, are one growth.
std::vector<Episode> JoinStairs(const std::vector<Episode>& growths) {
  std::vector<Episode> joined;
  for (auto first = growths.begin(); first != growths.end();) {
    auto last = first;
    double highest = first->level - first->usual;
    for (; last + 1 != growths.end() && last[1].usual > std::midpoint(last->usual, last->level);
         ++last) {
      highest = std::max(highest, last[1].level - last[1].usual);
    }
    if (last - first >= 2 && 2 * highest < last->level - first->usual) {
      joined.push_back({0, first->calm_until, first->begin, last->end, first->usual, last->level});
    } else {
      joined.insert(joined.end(), first, last + 1);
    }
    first = last + 1;
  }
  return joined;
}

}  // namespace

std::vector<Episode> FindEpisodes(std::span<const float> values, const Sensitivity& sensitivity) {
  if (values.size() <= kShortestBaseline) return {};
  // Most series are level. A reduction may take them several at a time, which minmax does not.
  const double least = std::reduce(values.begin(), values.end(), values[0],
                                   [](float a, float b) { return std::min(a, b); });
  const double most = std::reduce(values.begin(), values.end(), values[0],
                                  [](float a, float b) { return std::max(a, b); });
  if (Departure(least, most, sensitivity) < 1 && Departure(most, least, sensitivity) > -1)
    return {};
  const Sums sums(values);
  EpisodeFinder finder(sums, sensitivity);
  finder.Walk(CutIntoLevels(values, sums, sensitivity.noise), 0);
  return std::move(finder.found);
}

double TypicalLevel(std::span<const float> values, const Episode& episode) {
  const size_t length = episode.end - episode.begin;
  if (values.size() < 3 * length) return episode.usual;
  std::vector<float> others(values.begin(), values.end());
  others.erase(others.begin() + static_cast<ptrdiff_t>(episode.begin),
               others.begin() + static_cast<ptrdiff_t>(episode.end));
  const double median = MedianOf(std::move(others));
  return episode.rises() ? std::max(episode.usual, median) : std::min(episode.usual, median);
}

bool IsWithinWandering(std::span<const float> values, const Episode& episode) {
  constexpr size_t kFewestPoints = 60;
  constexpr size_t kFewestWindows = 12;
  constexpr size_t kWidest = 20;  // Wider ones are too few to tell their spread.
  constexpr double kDeviations = 4;
  constexpr double kQuartileInDeviations = 0.674;
  const size_t length = episode.end - episode.begin;
  if (values.size() < std::max(2 * length, length + kFewestPoints)) return false;
  const size_t width = std::min({length, (values.size() - length) / kFewestWindows, kWidest});
  const Sums sums(values);
  std::vector<double> means;
  for (size_t at = 0; at + width <= values.size(); at += (width + 1) / 2) {
    if (at + width <= episode.begin || at >= episode.end)
      means.push_back(sums.Mean(at, at + width));
  }
  std::ranges::sort(means);
  const double median = means[means.size() / 2];
  // Other incidents widen one side only.
  const double quartile =
      std::min(median - means[means.size() / 4], means[means.size() * 3 / 4] - median);
  return std::abs(episode.level - median) < kDeviations * quartile / kQuartileInDeviations;
}

double Departure(double usual, double level, const Sensitivity& sensitivity) {
  const double share = level > usual ? sensitivity.least_share : kShareOfDip;
  return (level - usual) / std::max(sensitivity.least, share * usual);
}

Likes FindLikes(std::span<const float> values, const Episode& episode) {
  constexpr size_t kWidest = 120;
  const Sums sums(values);
  const size_t width = std::min(episode.end - episode.begin, kWidest);
  // Random bursts vary, and the largest of many is no news.
  const double bar = std::lerp(episode.usual, episode.level, 0.45);
  Likes likes{1, episode.begin, episode.begin, episode.end - episode.begin};
  size_t previous_end = 0;
  for (size_t at = 0; at + width <= values.size(); ++at) {
    const bool own = at < episode.end && at + width > episode.begin;
    if (!own && (sums.Mean(at, at + width) - bar) * (episode.rises() ? 1 : -1) < 0) continue;
    if (!own && (previous_end == 0 || at > previous_end)) {
      ++likes.count;
      likes.first = std::min(likes.first, at);
      likes.last = std::max(likes.last, at);
    }
    likes.points += own ? 0 : 1;
    previous_end = at + width;
  }
  return likes;
}

std::vector<Episode> FindGrowths(std::span<const float> sizes) {
  constexpr size_t kShortPause = 8;
  constexpr size_t kReadingPoints = 2;  // A reading tells of the time before it.
  std::vector<Episode> growths;
  float previous = 0;
  size_t pace = 0;  // The points between the last two rises.
  size_t rose_at = 0;
  bool growing = false;
  for (size_t at = 0; at < sizes.size(); ++at) {
    if (sizes[at] == 0) continue;
    if (previous > 0 && sizes[at] > previous) {
      const size_t pause = at - std::exchange(rose_at, at);
      if (!growing || pause > std::max(kShortPause, 3 * pace)) {
        const size_t begin = at - std::min(at, kReadingPoints);
        growths.push_back({0, begin, begin, at, previous});
      }
      pace = growths.size() > 1 || growing ? pause : 0;
      growing = true;
      if (Episode& growth = growths.back(); sizes[at] > growth.level) {
        growth.end = at + 1;
        growth.level = sizes[at];
      }
    }
    growing = growing && sizes[at] > std::midpoint(growths.back().usual, growths.back().level);
    previous = sizes[at];
  }
  return JoinStairs(growths);
}

}  // namespace profd::explain
