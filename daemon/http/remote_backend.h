#pragma once

#include <string>

#include "config/config.h"
#include "http/backend.h"

namespace profd {

// Another profd, over mutual TLS. Each call of this reads the certificates, so they can rotate.
Result<HttpBackend> ConnectToPeer(const std::string& address, const AlertsConfig::Forward& forward);

}  // namespace profd
