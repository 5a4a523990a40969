// The rows of top that stand for who ran. Each needs a profile of the TaskDetail that it names.
#pragma once

#include "lib/query/profile.h"
#include "lib/query/top_tally.h"

namespace profd {

// In these three, the small ones that read the same share a row.
std::vector<TopTally> TallyProcesses(const Profile& profile);  // kProcess
std::vector<TopTally> TallyThreads(const Profile& profile);    // kThread
std::vector<TopTally> TallyParents(const Profile& profile);    // kParent

std::vector<TopTally> TallyUsers(const Profile& profile);       // kProgram
std::vector<TopTally> TallyCgroups(const Profile& profile);     // kCgroup
std::vector<TopTally> TallyReasons(const Profile& profile);     // kProgram
std::vector<TopTally> TallyContainers(const Profile& profile);  // kContainer
std::vector<TopTally> TallyPods(const Profile& profile);        // kContainer

// Parents by their execs alone, each with the commonest program as its `process`. Any detail does.
std::vector<TopTally> TallyExecSources(const Profile& profile);

}  // namespace profd
