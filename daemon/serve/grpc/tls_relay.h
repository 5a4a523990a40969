// Ends a client's TLS on the control loop, and passes the plain bytes through a socket pair.
// gRPC's own TLS would tell neither the client nor the log why a certificate was refused, and gives
// no way to close the connection of a client that has stopped reading.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "daemon/serve/tls/credentials.h"
#include "lib/base/unique_fd.h"

namespace boost::asio {
class io_context;
}

namespace profd {

// It keeps itself alive until either side closes. For the loop's thread only.
class TlsRelay {
 public:
  // At most one is called.
  struct Callbacks {
    std::function<void(UniqueFd plain, const ClientCertificate& certificate)> on_established;
    std::function<void(const std::string& reason)> on_refused;
  };

  static std::weak_ptr<TlsRelay> Start(boost::asio::io_context& loop, UniqueFd socket,
                                       ssl_ctx_st* context, Callbacks callbacks);
  virtual ~TlsRelay() = default;

  virtual bool established() const = 0;
  virtual void Close() = 0;
};

}  // namespace profd
