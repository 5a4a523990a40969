// Tells a change in a rate of samples from chance, and finds when it happened.
#pragma once

#include <cstddef>
#include <span>

namespace profd {

// Samples seen in some amount of recording. Any unit of exposure will do.
struct Observed {
  double samples = 0;
  double exposure = 0;
};

// How strongly two observations speak against one Poisson rate: the G statistic, with a continuity
// correction. Positive if the second rate is higher. Under one rate, its size is about chi-squared.
double Evidence(Observed first, Observed second);

// The size of evidence that chance exceeds in any of `tests` tests with that probability.
double EvidenceThreshold(double false_alarm_rate, size_t tests);

// How many times more a series varies than a Poisson process would; at least 1. Programs work in
// bursts, which is noise too. Only neighbouring parts are compared, so that a step counts once.
double Burstiness(std::span<const Observed> series);

// [begin, end) of a series.
struct Episode {
  size_t begin = 0;
  size_t end = 0;
};

// The likeliest run of slices in which the rate is higher (or lower) than in all the others. It
// begins no earlier than `earliest`, ends after `must_pass`, and lasts to the end of the series
// unless the rate clearly goes back.
Episode FindEpisode(std::span<const Observed> series, bool higher, size_t earliest,
                    size_t must_pass);

}  // namespace profd
