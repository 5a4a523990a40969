#pragma once

#include "lib/query/boots.h"
#include "profd/v1/browse.pb.h"

namespace profd {

// The profile has one event, and rows by slice.
v1::Sheet WriteSheet(JoinedProfile joined, const Labels& labels);

}  // namespace profd
