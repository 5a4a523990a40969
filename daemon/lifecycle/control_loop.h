#pragma once

#include "base/result.h"
#include "config/loader.h"

namespace profd {

// Records and serves until SIGTERM or SIGINT. SIGHUP loads `source` again.
Status RunDaemon(const ConfigSource& source, const Config& config);

}  // namespace profd
