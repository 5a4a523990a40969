// Use and vital signs over time, a line each.
#pragma once

#include <string>

#include "profd/v1/summary.pb.h"

namespace profd::client {

// How many points to ask for, so that the lines fit a terminal of that width.
uint32_t SparklinePoints(size_t width);

std::string FormatSparklines(const v1::Top& top);

}  // namespace profd::client
