#pragma once

#include "daemon/serve/grpc/backend.h"
#include "profd/v1/explain.pb.h"

namespace profd {

Result<v1::ExplainResponse> AnswerExplain(Backend& backend, Call& call,
                                          const v1::ExplainRequest& request);

}  // namespace profd
