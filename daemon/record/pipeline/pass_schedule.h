#pragma once

#include <random>

#include "daemon/config/config.h"

namespace profd {

// Decides when the wait sampler runs, so that it keeps within its share of the CPUs.
class PassSchedule {
 public:
  explicit PassSchedule(uint64_t seed) : random_(seed) {}

  void Configure(const WaitsConfig& config, size_t cpus);

  Nanos next_pass() const { return next_pass_; }
  // `cost` is CPU time, with that of a search that followed the pass.
  void NotePass(Nanos began, Nanos cost);

  // Passes take far longer than the number of threads explains on any usual host.
  bool overwhelmed() const;

  bool MaySearch(Nanos now) const { return now >= next_search_; }
  void NoteSearch(Nanos now, Nanos cost);

  // Passes a second, on average.
  double rate() const { return 1 / ToSeconds(MeanGap()); }
  // The same, rounded, if the limit holds it under half the configured one. Otherwise 0: a small
  // host often runs a little under it, and its answers are none the worse.
  uint32_t lowered_rate() const;

 private:
  Nanos MeanGap() const;

  std::minstd_rand random_;
  uint32_t frequency_ = 1;
  double allowance_ = 0;  // In CPUs; 0 for no limit.
  uint64_t passes_ = 0;
  double usual_cost_ = 0;
  Nanos next_pass_ = 0;
  Nanos next_search_ = 0;
};

}  // namespace profd
