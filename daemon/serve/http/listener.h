#pragma once

#include "daemon/config/config.h"
#include "lib/http/server.h"

namespace profd {

// The server of the [http] settings. The certificate, if any, is reloaded whenever its files
// change.
Result<std::unique_ptr<HttpServer>> ListenForHttp(boost::asio::io_context& loop,
                                                  const HttpConfig& config, HttpHandler& handler,
                                                  const HttpLimits& limits = {});

}  // namespace profd
