// The server's certificate and key and the clients' CA, which follow their files.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/result.h"
#include "config/config.h"

struct ssl_ctx_st;
struct ssl_st;

namespace profd {

// What a client showed in its handshake.
class ClientCertificate {
 public:
  explicit ClientCertificate(ssl_st* established);

  // Its common names, then its DNS, URI and email alternative names.
  std::vector<std::string> names() const;

  // Whether a handshake under that context would accept it now.
  Status Verify(ssl_ctx_st* context) const;

 private:
  struct Chain;
  std::shared_ptr<const Chain> chain_;
};

// Thread-safe.
class TlsCredentials {
 public:
  struct Current {
    std::shared_ptr<ssl_ctx_st> context;  // It demands a client certificate. Null if none is set.
    Nanos expires_wall = 0;
    std::string problem;  // Why the files are not what is being served.
  };

  // Fails, naming the setting, unless the files hold a certificate, its key and a CA.
  static Status Check(const ServerConfig::Tls& files);

  // With no certificate named, it forgets the earlier one.
  void Follow(const ServerConfig::Tls& files);

  // Reads the files. While they do not fit together, as in mid-rotation, it gives the last that
  // did.
  Current Get();

 private:
  Status Refresh();

  std::mutex mutex_;
  ServerConfig::Tls files_;
  std::string digest_;  // Of the files, when the context was made.
  Current current_;
};

}  // namespace profd
