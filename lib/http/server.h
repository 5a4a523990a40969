// A small HTTP/1.1 server: one request a connection, with every resource bounded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "lib/base/units.h"
#include "lib/http/message.h"

struct ssl_ctx_st;

namespace boost::asio {
class io_context;
}

namespace profd {

struct HttpLimits {
  uint32_t header_bytes = 8 * kKiB;
  uint64_t body_bytes = kMiB;
  size_t connections = 64;       // Past it, the oldest one that has sent no header is closed.
  Nanos timeout = 10 * kSecond;  // To send a request, and again to take the response.
  size_t handlers = 4;           // Calls of OnBody at once.
  size_t long_requests = 0;      // Past it, one more is refused. They take none of `handlers`.
};

struct HttpOptions {
  std::string listen;  // HOST:PORT
  HttpLimits limits;
  std::string listen_advice;  // For when the address is taken.
  std::string body_advice;    // For when a body is too large.
  // Asked for each connection, off the loop. Unset, there is no TLS.
  std::function<std::shared_ptr<ssl_ctx_st>()> tls_context;
};

class HttpServer {
 public:
  // `loop` runs on one thread.
  static Result<std::unique_ptr<HttpServer>> Start(boost::asio::io_context& loop,
                                                   HttpOptions options, HttpHandler& handler);

  // Waits for handlers that are running. Call it on the loop's thread, or after the loop stopped.
  virtual ~HttpServer() = default;

  virtual uint16_t port() const = 0;
};

}  // namespace profd
