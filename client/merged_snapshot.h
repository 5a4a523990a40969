#pragma once

#include "client/destination.h"
#include "client/session.h"

namespace profd::client {

// One pprof or folded file of all the hosts that answer, each under a host label. The result is
// the exit status.
Result<int> SaveMergedSnapshot(Session& session, const v1::SnapshotRequest& snapshot,
                               const Destination& destination, bool strict);

}  // namespace profd::client
