// A small HTTP/1.1 server: one request a connection, with every resource bounded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "daemon/config/config.h"
#include "daemon/serve/http/message.h"
#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace boost::asio {
class io_context;
}

namespace profd {

struct HttpLimits {
  uint32_t header_bytes = 8 * kKiB;
  uint64_t body_bytes = kMiB;
  size_t connections = 64;       // Past it, the oldest one that has sent no header is closed.
  Nanos timeout = 10 * kSecond;  // To send a request, and again to take the response.
};

class HttpServer {
 public:
  // `loop` runs on one thread. The certificate, if any, is reloaded whenever its files change.
  static Result<std::unique_ptr<HttpServer>> Start(boost::asio::io_context& loop,
                                                   const HttpConfig& config, HttpHandler& handler,
                                                   const HttpLimits& limits = {});

  // Waits for handlers that are running. Call it on the loop's thread, or after the loop stopped.
  virtual ~HttpServer() = default;

  virtual uint16_t port() const = 0;
};

}  // namespace profd
