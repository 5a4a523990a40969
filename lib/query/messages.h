// Small things that the makers and readers of summary messages share.
#pragma once

#include "lib/base/proto_time.h"
#include "lib/query/profile.h"
#include "profd/v1/summary.pb.h"

namespace profd {

// In cores for a clock, in threads for waits, and otherwise per second.
inline double RateOf(const v1::Usage& usage) {
  return usage.cores() + usage.threads() + usage.per_second();
}

inline double PercentOf(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

// `whole` is the weight that is 100%.
inline v1::Usage MakeUsage(const Profile::Event& event, uint64_t weight, uint64_t whole,
                           Nanos recorded) {
  v1::Usage usage;
  usage.set_samples(ToSamples(weight, event));
  usage.set_percent(PercentOf(static_cast<double>(weight), static_cast<double>(whole)));
  if (recorded <= 0) return usage;
  const double per_second = static_cast<double>(weight) / ToSeconds(recorded);
  if (event.in_threads()) {
    usage.set_threads(per_second / kSecond);
  } else {
    event.clock ? usage.set_cores(per_second / kSecond) : usage.set_per_second(per_second);
  }
  return usage;
}

}  // namespace profd
