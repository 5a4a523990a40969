// The parameters of GET /debug/pprof/profile.
#pragma once

#include <string_view>

#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "profd/v1/common.pb.h"

namespace profd {

struct ScrapeQuery {
  Nanos length = 30 * kSecond;
  v1::Filter filter;
};

// Besides `seconds`, each field of v1::Filter is a parameter, named as profctl's option is:
// `pids` is `pid`, and `no_kernel` is `no-kernel`. So a new filter needs no code here.
Result<ScrapeQuery> ParseScrapeQuery(std::string_view query);

}  // namespace profd
