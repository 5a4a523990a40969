#pragma once

#include <string_view>

#include "client/target.h"

namespace profd::client {

// Why no connection could be made, and what to do. `detail` is gRPC's account.
Error ExplainUnreachable(const Target& target, std::string_view detail);

}  // namespace profd::client
