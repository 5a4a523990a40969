#pragma once

#include <string>

#include "daemon/config/config.h"
#include "lib/base/result.h"

namespace profd {

// Where an alert with these labels belongs: an entry of alerts.forward.hosts, or "" for this host.
// The label only chooses among those; nothing in it ever becomes an address.
Result<std::string> RouteAlert(const Labels& labels, const AlertsConfig::Forward& forward,
                               const std::string& own_hostname);

}  // namespace profd
