// Who may do what. docs/security.md has the model.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/serve/grpc/call.h"

namespace profd {

// The far end of a connection.
struct Peer {
  enum class Kind : uint8_t { kRoot, kLocalUser, kRemote };

  Kind kind = Kind::kRemote;
  uint32_t uid = 0;  // These two are for the Unix socket, and the rest for TCP.
  int32_t pid = 0;
  std::string address;
  std::vector<std::string> names;  // The certificate's, its common name first.
  // A connection can outlive its certificate or its CA, so each call asks again.
  std::function<Status()> check_certificate;
  bool unlisted = false;  // When it connected. Such a peer is let in only to be told so.
};

enum class Role : uint8_t { kReader, kAdmin };

// The name that the audit log uses, and whether the peer is an admin.
Caller Identify(const Peer& peer, const ServerConfig::Tls& lists);

// Whether the lists let a peer on TCP read.
bool IsListed(const Peer& peer, const ServerConfig::Tls& lists);

// kPermissionDenied unless the peer has the role. Whoever could open the Unix socket is a reader.
Status Authorize(const Peer& peer, const ServerConfig::Tls& lists, Role role);

}  // namespace profd
