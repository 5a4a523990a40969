// The rows of top that stand for code. Builds of one binary go together, so that a row outlives a
// deployment. Rows come in the order of their names, and some may be empty.
#pragma once

#include "lib/query/profile.h"
#include "lib/query/top_tally.h"

namespace profd {

// A profile that has lines gives a row for each.
std::vector<TopTally> TallyFunctions(const Profile& profile);
std::vector<TopTally> TallyBinaries(const Profile& profile);

// The functions that match the pattern count as one, so their calls of each other are no row.
// `self` is their own time, by the caller that it came from.
std::vector<TopTally> TallyCallers(const Profile& profile, std::string_view pattern);
// `self` is the callee's own time within those calls.
std::vector<TopTally> TallyCallees(const Profile& profile, std::string_view pattern);

struct HottestStacks {
  std::vector<TopTally> rows;  // Hottest first.
  size_t omitted = 0;
};

// Fewer than `limit` if their names are very long.
HottestStacks TallyStacks(const Profile& profile, size_t limit);

}  // namespace profd
