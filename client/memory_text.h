// The lines of `top` about resident memory and OOM kills.
#pragma once

#include <string>

#include "profd/v1/summary.pb.h"

namespace profd::client {

// Empty if there is nothing to tell.
std::string FormatMemory(const v1::Top& top);

}  // namespace profd::client
