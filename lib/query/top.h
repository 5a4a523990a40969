// The hottest parts of a profile.
#pragma once

#include "lib/query/profile.h"
#include "profd/v1/summary.pb.h"

namespace profd {

inline constexpr uint32_t kDefaultTopRows = 20;
inline constexpr uint32_t kMostTopRows = 2000;
inline constexpr uint32_t kDefaultTopPoints = 60;
inline constexpr uint32_t kMostTopPoints = 1000;

// The profile has one event. Its slices become the timeline.
v1::Top MakeTop(const Profile& profile, const v1::TopOptions& options);

}  // namespace profd
