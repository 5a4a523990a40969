#pragma once

#include "lib/base/sink.h"
#include "lib/query/profile.h"

namespace profd {

// Sorted lines of "comm;root;...;leaf COUNT" for the first event, led by "host;" in a merge.
Status WriteFolded(const Profile& profile, Sink& sink);

}  // namespace profd
