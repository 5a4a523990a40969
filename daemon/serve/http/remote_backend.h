#pragma once

#include <stop_token>
#include <string>

#include "daemon/config/config.h"
#include "daemon/serve/http/backend.h"

namespace profd {

// Another profd, over mutual TLS. Each call of this reads the certificates, so they can rotate.
// `stop` cancels the calls that are under way.
Result<HttpBackend> ConnectToPeer(const std::string& address, const AlertsConfig::Forward& forward,
                                  const std::stop_token& stop);

}  // namespace profd
