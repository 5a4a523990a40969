#pragma once

#include <stop_token>
#include <string>

#include "config/config.h"
#include "http/backend.h"

namespace profd {

// Another profd, over mutual TLS. Each call of this reads the certificates, so they can rotate.
// `stop` cancels the calls that are under way.
Result<HttpBackend> ConnectToPeer(const std::string& address, const AlertsConfig::Forward& forward,
                                  const std::stop_token& stop);

}  // namespace profd
