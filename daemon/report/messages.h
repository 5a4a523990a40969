// Small things that the makers and readers of summary messages share.
#pragma once

#include "profd/v1/summary.pb.h"
#include "report/profile.h"

namespace profd {

inline Nanos WallTimeOf(const google::protobuf::Timestamp& time) {
  return time.seconds() * kSecond + time.nanos();
}

inline Nanos LengthOf(const google::protobuf::Duration& duration) {
  return duration.seconds() * kSecond + duration.nanos();
}

// For a Timestamp or a Duration.
template <typename Message>
void SetNanos(Message* message, Nanos value) {
  message->set_seconds(value / kSecond);
  message->set_nanos(static_cast<int32_t>(value % kSecond));
}

// In cores for a clock, and otherwise per second.
inline double RateOf(const v1::Usage& usage) { return usage.cores() + usage.per_second(); }

inline double PercentOf(double part, double whole) { return whole > 0 ? 100 * part / whole : 0; }

// `whole` is the weight that is 100%.
inline v1::Usage MakeUsage(const Profile::Event& event, uint64_t weight, uint64_t whole,
                           Nanos recorded) {
  v1::Usage usage;
  usage.set_samples(ToSamples(weight, event));
  usage.set_percent(PercentOf(static_cast<double>(weight), static_cast<double>(whole)));
  if (recorded <= 0) return usage;
  const double per_second = static_cast<double>(weight) / ToSeconds(recorded);
  event.clock ? usage.set_cores(per_second / kSecond) : usage.set_per_second(per_second);
  return usage;
}

}  // namespace profd
