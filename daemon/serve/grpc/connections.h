// The sockets that were handed to gRPC. It tells a handler only its call's descriptor number, and
// does not say when it closes one, so entries are checked against the socket's cookie.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "daemon/serve/grpc/access.h"
#include "lib/base/unique_fd.h"

namespace profd {

// For each kind of peer, so that neither the group nor the network can lock root out.
inline constexpr size_t kMaxConnections = 256;
inline constexpr size_t kMaxUnlistedConnections = 8;  // Counted apart.

struct Connection {
  int fd = -1;
  uint64_t cookie = 0;  // The kernel never gives another socket the same.
  Peer peer;

  // Shuts the socket down, if it is still open. gRPC then ends its calls.
  void Disconnect() const;
};

// Thread-safe.
class Connections {
 public:
  // False if too many of the peer's kind are open.
  bool Add(int fd, Peer peer);
  std::optional<Connection> Find(int fd) const;
  void DisconnectAll() const;

 private:
  mutable std::mutex mutex_;
  std::map<int, Connection> by_fd_;
};

}  // namespace profd
