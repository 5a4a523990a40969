// Serves the API on the Unix socket and, with mutual TLS, on TCP.
#pragma once

#include <functional>
#include <memory>

#include "daemon/serve/grpc/backend.h"

namespace boost::asio {
class io_context;
}

namespace profd {

// For the thread that runs the loop. The destructor ends all calls, and runs the loop meanwhile.
class ApiServer {
 public:
  // Listens before it returns. Hold the socket's InstanceLock.
  static Result<std::unique_ptr<ApiServer>> Start(boost::asio::io_context& loop, Backend& backend);
  virtual ~ApiServer() = default;

  // Does what can fail of a reload. Nothing changes until the result is called.
  virtual Result<std::function<void()>> Prepare(const ServerConfig& config) = 0;

  // Brings the certificate's status up to date. Call it every few seconds.
  virtual void Refresh() = 0;
};

}  // namespace profd
