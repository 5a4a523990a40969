#pragma once

#include "lib/base/sink.h"
#include "lib/query/profile.h"

namespace profd {

// A gzipped profile.proto. Its sample types are `samples`, which counts the first event, and one
// for each event, of which the first clock is named `cpu`.
Status WritePprof(const Profile& profile, Sink& sink);

}  // namespace profd
