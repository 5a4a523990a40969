#pragma once

#include "daemon/serve/grpc/backend.h"
#include "profd/v1/status.pb.h"

namespace profd {

// The GetStatus call.
Result<v1::GetStatusResponse> GetStatus(Backend& backend, Call& call,
                                        const v1::GetStatusRequest& request);

}  // namespace profd
