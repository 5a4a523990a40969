#pragma once

#include "daemon/serve/grpc/backend.h"
#include "profd/v1/snapshot.pb.h"

namespace profd {

// The DownloadSymbols call.
Status DownloadSymbols(Backend& backend, Call& call, const v1::DownloadSymbolsRequest& request);

}  // namespace profd
