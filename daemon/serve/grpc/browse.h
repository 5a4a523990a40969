#pragma once

#include "daemon/serve/grpc/backend.h"
#include "profd/v1/browse.pb.h"

namespace profd {

Result<v1::Sheet> AnswerBrowse(Backend& backend, Call& call, const v1::BrowseRequest& request);

}  // namespace profd
