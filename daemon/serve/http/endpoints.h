// What the daemon serves on http.listen: metrics, health, the webhook and profiles.
#pragma once

#include <memory>

#include "daemon/config/config.h"
#include "daemon/serve/http/backend.h"
#include "lib/base/result.h"

namespace boost::asio {
class io_context;
}

namespace profd {

class HttpEndpoints {
 public:
  // Listens before it returns; with no http.listen it does nothing. `loop` runs on one thread.
  // Destroy the result on that thread or once the loop has stopped, and before the backend.
  static Result<std::unique_ptr<HttpEndpoints>> Start(boost::asio::io_context& loop,
                                                      const Config& config, HttpBackend backend);
  virtual ~HttpEndpoints() = default;

  // Applies the tokens and alerts.*. The address and the TLS paths need a restart.
  virtual void Reconfigure(const Config& config) = 0;
};

}  // namespace profd
