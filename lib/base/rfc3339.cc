#include "lib/base/rfc3339.h"

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

namespace profd {

std::string Rfc3339(Nanos wall_time) {
  wall_time = std::max<Nanos>(wall_time, 0);
  const time_t seconds = wall_time / kSecond;
  tm utc{};
  gmtime_r(&seconds, &utc);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:09}Z", utc.tm_year + 1900,
                     utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                     wall_time % kSecond);
}

}  // namespace profd
