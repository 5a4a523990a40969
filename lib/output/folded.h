#pragma once

#include "base/sink.h"
#include "report/profile.h"

namespace profd {

// Sorted lines of "comm;root;...;leaf COUNT" for the first event, led by "host;" in a merge.
Status WriteFolded(const Profile& profile, Sink& sink);

}  // namespace profd
