// Joins the HTTP endpoints to the handlers of the API.
#pragma once

#include <atomic>

#include "daemon/serve/grpc/backend.h"
#include "daemon/serve/http/backend.h"

namespace profd {

// Both arguments must outlive the result.
HttpBackend HttpCallsOn(Backend& backend, const std::atomic<bool>& stopping);

}  // namespace profd
