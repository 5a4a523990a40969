#include "support/certificates.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <stdexcept>

namespace profd::test {
namespace {

Argv NewKey(const std::string& name, const std::string& key_file) {
  return {"openssl", "req",     "-newkey", "ec",    "-pkeyopt",   "ec_paramgen_curve:P-256",
          "-nodes",  "-keyout", key_file,  "-subj", "/CN=" + name};
}

}  // namespace

CertificateAuthority::CertificateAuthority(const std::string& name) {
  OutputOf(NewKey(name, dir_ / "ca.key") + Argv{"-x509", "-days", "2", "-out", ca()});
}

Certificate CertificateAuthority::Issue(const std::string& name,
                                        const CertificateOptions& options) {
  const std::string serial = std::to_string(++issued_);
  const Certificate issued{dir_ / (serial + ".pem"), dir_ / (serial + ".key")};
  const std::string request = dir_ / "request.pem";
  std::string extensions = "extendedKeyUsage=" + options.usage + "\n";
  if (!options.alt_names.empty()) extensions += "subjectAltName=" + options.alt_names + "\n";
  OutputOf(NewKey(name, issued.key) + Argv{"-out", request});
  OutputOf({"openssl", "x509", "-req", "-in", request, "-CA", ca(), "-CAkey", dir_ / "ca.key",
            "-set_serial", serial, "-days", std::to_string(options.days), "-extfile",
            dir_.Write("extensions", extensions), "-out", issued.cert});
  return issued;
}

Certificate CertificateAuthority::IssueServer(const std::string& name) {
  return Issue(name, {.alt_names = "DNS:localhost,IP:127.0.0.1,IP:::1"});
}

Argv CertificateAuthority::ServerSettings(int port) {
  const Certificate server = IssueServer();
  return {"server.listen=127.0.0.1:" + std::to_string(port), "server.tls.cert=" + server.cert,
          "server.tls.key=" + server.key, "server.tls.client_ca=" + ca()};
}

Argv CertificateAuthority::ClientOptions(const Certificate& client) const {
  return {"--cert", client.cert, "--key", client.key, "--ca", ca()};
}

int ReservePort() {
  const UniqueFd listener(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const UniqueFd client(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  const int on = 1;
  if (setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(listener.get(), generic, size) != 0 || listen(listener.get(), 1) != 0 ||
      getsockname(listener.get(), generic, &size) != 0 ||
      connect(client.get(), generic, size) != 0) {
    throw std::runtime_error("cannot reserve a port");
  }
  // The side that closes first stays in TIME_WAIT, which is the reservation.
  const UniqueFd accepted(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  return ntohs(address.sin_port);
}

}  // namespace profd::test
