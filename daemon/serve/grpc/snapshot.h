#pragma once

#include "daemon/serve/grpc/backend.h"
#include "profd/v1/snapshot.pb.h"

namespace profd {

// The Snapshot call.
Status Snapshot(Backend& backend, Call& call, const v1::SnapshotRequest& request);

}  // namespace profd
