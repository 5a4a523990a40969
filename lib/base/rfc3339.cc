#include "lib/base/rfc3339.h"

#include <fmt/chrono.h>

#include <algorithm>

namespace profd {

std::string Rfc3339(Nanos wall_time) {
  wall_time = std::max<Nanos>(wall_time, 0);
  return fmt::format("{:%FT%T}.{:09}Z", fmt::gmtime(wall_time / kSecond), wall_time % kSecond);
}

}  // namespace profd
