#pragma once

#include <string>

#include "lib/base/clock.h"

namespace profd {

// "2026-03-01T14:32:10.250000000Z", for files that programs read.
std::string Rfc3339(Nanos wall_time);

}  // namespace profd
