#pragma once

#include "daemon/serve/grpc/backend.h"
#include "profd/v1/summary.pb.h"

namespace profd {

// The Summarize call: top, diff, or a profile for a client that merges hosts.
Result<v1::SummarizeResponse> Summarize(Backend& backend, Call& call,
                                        const v1::SummarizeRequest& request);

}  // namespace profd
