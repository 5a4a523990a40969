// The hottest parts of a profile.
#pragma once

#include "lib/query/profile.h"
#include "profd/v1/summary.pb.h"

namespace profd {

inline constexpr uint32_t kDefaultTopRows = 20;
inline constexpr uint32_t kMostTopRows = 2000;
inline constexpr uint32_t kDefaultTopPoints = 60;
inline constexpr uint32_t kMostTopPoints = 1000;
inline constexpr size_t kMostExecSources = 10;
inline constexpr size_t kMostMatched = 20;

struct TopAnswer {
  v1::Top top;
  std::vector<std::string> warnings;  // About the function whose neighbours were asked for.
};

// The profile has one event, and the TaskDetail that top_tasks.h names. Its slices become the
// timeline.
TopAnswer MakeTop(const Profile& profile, const v1::TopOptions& options);

// The function whose callers or callees the options ask for; empty if they do not.
inline const std::string& NeighboursOf(const v1::TopOptions& options) {
  return options.has_callers() ? options.callers() : options.callees();
}

}  // namespace profd
