// The answer of top for people to read.
#pragma once

#include <string>

#include "profd/v1/summary.pb.h"

namespace profd::client {

// The rows, then any storm of execs, and then the sparklines. `width` is 0 for no limit.
std::string FormatTop(const v1::Top& top, const v1::TopOptions& options, size_t width);

}  // namespace profd::client
