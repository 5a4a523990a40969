// A private certificate authority for tests, made with the openssl program.
#pragma once

#include <string>

#include "support/child.h"
#include "support/paths.h"

namespace profd::test {

// Paths of PEM files.
struct Certificate {
  std::string cert;
  std::string key;
};

struct CertificateOptions {
  std::string alt_names;  // Such as "DNS:web1,URI:spiffe://example/oncall".
  std::string usage = "serverAuth,clientAuth";
  int days = 2;  // Negative for one that has expired.
};

class CertificateAuthority {
 public:
  explicit CertificateAuthority(const std::string& name = "Test CA");

  std::string ca() const { return dir_ / "ca.pem"; }

  // With `name` as its common name. Each call makes new files.
  Certificate Issue(const std::string& name, const CertificateOptions& options = {});
  // For localhost, 127.0.0.1 and ::1.
  Certificate IssueServer(const std::string& name = "localhost");

  // Daemon settings for mutual TLS on 127.0.0.1, and profctl's options to match.
  Argv ServerSettings(int port);
  Argv ClientOptions(const Certificate& client) const;

 private:
  TempDir dir_;
  int issued_ = 0;
};

// A loopback port that is free, and that the kernel gives to nobody else for the next minute.
// The server must bind it with SO_REUSEADDR, as profd and Go programs do.
int ReservePort();

}  // namespace profd::test
