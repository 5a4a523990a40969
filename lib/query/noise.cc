#include "lib/query/noise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

namespace profd {
namespace {

constexpr size_t kBatches = 10;
// What an episode's end must add to the evidence, as an amount and as a share.
constexpr double kEvidenceForEnd = 20;
constexpr double kShareForEnd = 0.1;

double Surprise(double seen, double expected) {
  return seen > 0 ? seen * std::log(seen / expected) : 0;
}

Observed Plus(Observed a, Observed b) { return {a.samples + b.samples, a.exposure + b.exposure}; }
Observed Minus(Observed a, Observed b) { return {a.samples - b.samples, a.exposure - b.exposure}; }

}  // namespace

double Evidence(Observed first, Observed second) {
  if (first.exposure <= 0 || second.exposure <= 0) return 0;
  const double samples = first.samples + second.samples;
  const double expected = samples * second.exposure / (first.exposure + second.exposure);
  const double excess = second.samples - expected;
  if (std::abs(excess) <= 0.5) return 0;
  const double corrected = second.samples - std::copysign(0.5, excess);
  return std::copysign(
      2 * (Surprise(corrected, expected) + Surprise(samples - corrected, samples - expected)),
      excess);
}

double EvidenceThreshold(double false_alarm_rate, size_t tests) {
  const double chance = false_alarm_rate / static_cast<double>(std::max<size_t>(tests, 1));
  double low = 0;
  double high = 1000;
  while (high - low > 0.01) {
    const double middle = (low + high) / 2;
    (std::erfc(std::sqrt(middle / 2)) > chance ? low : high) = middle;
  }
  return high;
}

double Burstiness(std::span<const Observed> series) {
  Observed whole;
  for (const Observed& slice : series) whole = Plus(whole, slice);
  if (whole.samples <= 0 || whole.exposure <= 0) return 1;

  std::array<Observed, kBatches> batches;
  double before = 0;
  for (const Observed& slice : series) {
    const auto index =
        static_cast<size_t>((before + slice.exposure / 2) / whole.exposure * kBatches);
    Observed& batch = batches[std::min(index, kBatches - 1)];
    batch = Plus(batch, slice);
    before += slice.exposure;
  }

  const double rate = whole.samples / whole.exposure;
  const Observed* previous = nullptr;
  double sum = 0;
  double pairs = 0;
  for (const Observed& batch : batches) {
    if (batch.exposure <= 0) continue;
    if (previous != nullptr) {
      const double jump = batch.samples / batch.exposure - previous->samples / previous->exposure;
      sum += jump * jump / (rate / batch.exposure + rate / previous->exposure);
      ++pairs;
    }
    previous = &batch;
  }
  return pairs > 0 ? std::max(sum / pairs, 1.0) : 1;
}

Episode FindEpisode(std::span<const Observed> series, bool higher, size_t earliest,
                    size_t must_pass) {
  std::vector<Observed> before(1);
  for (const Observed& slice : series) before.push_back(Plus(before.back(), slice));

  struct Best {
    Episode episode;
    double evidence = 0;
  };
  Best lasting{{must_pass, series.size()}};
  Best ending;
  for (size_t begin = earliest; begin < series.size(); ++begin) {
    if (series[begin].exposure <= 0) continue;
    for (size_t end = std::max(begin, must_pass) + 1; end <= series.size(); ++end) {
      const Observed inside = Minus(before[end], before[begin]);
      const double evidence = Evidence(Minus(before.back(), inside), inside) * (higher ? 1 : -1);
      Best& best = end == series.size() ? lasting : ending;
      if (evidence > best.evidence) best = {{begin, end}, evidence};
    }
  }
  const double gain = ending.evidence - lasting.evidence;
  return gain > std::max(kEvidenceForEnd, kShareForEnd * ending.evidence) ? ending.episode
                                                                          : lasting.episode;
}

}  // namespace profd
