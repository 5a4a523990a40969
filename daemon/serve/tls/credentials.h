// A listener's certificate and key and its clients' CA, which follow their files.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/config/config.h"
#include "lib/base/result.h"

struct ssl_ctx_st;
struct ssl_st;

namespace profd {

struct TlsFiles {
  static TlsFiles ForGrpc(const ServerConfig::Tls& tls) {
    return {"server.tls", tls.cert, tls.key, tls.client_ca, true};
  }
  static TlsFiles ForHttp(const HttpConfig::Tls& tls) { return {"http.tls", tls.cert, tls.key}; }

  std::string section;  // Of the settings, for messages.
  std::string cert;
  std::string key;
  std::string client_ca;
  bool grpc = false;  // Clients must speak HTTP/2, and show a certificate from client_ca.
};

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
    std::shared_ptr<ssl_ctx_st> context;  // Null if no certificate is set.
    Nanos expires_wall = 0;
    std::string problem;  // Why the files are not what is being served.
  };

  // Fails, naming the setting, unless the files hold a certificate, its key and, for gRPC, a CA.
  static Status Check(const TlsFiles& files);

  // With no certificate named, it forgets the earlier one.
  void Follow(const TlsFiles& files);

  // Reads the files. While they do not fit together, as in mid-rotation, it gives the last that
  // did.
  Current Get();

 private:
  Status Refresh();

  std::mutex mutex_;
  TlsFiles files_;
  std::string digest_;  // Of the files, when the context was made.
  Current current_;
};

}  // namespace profd
