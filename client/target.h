// Which daemons to ask, and with what credentials.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "client/command.h"

namespace profd::client {

inline constexpr std::string_view kDefaultSocket = "/run/profd/profd.sock";

// PEM text; each may be empty.
struct TlsIdentity {
  std::string cert;
  std::string key;
  std::string ca;
  std::string likely_fault;  // What a server would hold against it, as far as that shows here.
};

struct Target {
  std::string name;                        // A socket's path, or HOST:PORT.
  std::shared_ptr<const TlsIdentity> tls;  // Null for a socket.

  bool remote() const { return tls != nullptr; }
};

// From --socket, --host, --hosts-file, --cert, --key and --ca. Never empty, and without repeats.
Result<std::vector<Target>> ChooseTargets(const Arguments& arguments);

}  // namespace profd::client
