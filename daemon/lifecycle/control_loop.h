#pragma once

#include "daemon/config/loader.h"
#include "lib/base/result.h"

namespace profd {

// Records and serves until SIGTERM or SIGINT. SIGHUP loads `source` again.
Status RunDaemon(const ConfigSource& source, const Config& config);

}  // namespace profd
