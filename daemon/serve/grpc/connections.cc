#include "daemon/serve/grpc/connections.h"

#include <fcntl.h>
#include <sys/socket.h>

#include <algorithm>

namespace profd {
namespace {

// 0 unless it is a socket. The number may by now be that of a file on a stalled mount, which this
// does not touch, and fstat would.
uint64_t SocketCookie(int fd) {
  uint64_t cookie = 0;
  socklen_t size = sizeof cookie;
  return getsockopt(fd, SOL_SOCKET, SO_COOKIE, &cookie, &size) == 0 ? cookie : 0;
}

}  // namespace

void Connection::Disconnect() const {
  if (SocketCookie(fd) != cookie) return;
  // The number could be reused between a check and the shutdown; a copy's cannot.
  const UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (SocketCookie(copy.get()) == cookie) shutdown(copy.get(), SHUT_RDWR);
}

bool Connections::Add(int fd, Peer peer) {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_fd_,
                [](const auto& entry) { return SocketCookie(entry.first) != entry.second.cookie; });
  const size_t alike = std::ranges::count_if(by_fd_, [&](const auto& entry) {
    return entry.second.peer.kind == peer.kind && entry.second.peer.unlisted == peer.unlisted;
  });
  if (alike >= (peer.unlisted ? kMaxUnlistedConnections : kMaxConnections)) return false;
  by_fd_[fd] = {fd, SocketCookie(fd), std::move(peer)};
  return true;
}

std::optional<Connection> Connections::Find(int fd) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_fd_.find(fd);
  if (found == by_fd_.end()) return std::nullopt;
  return found->second;
}

void Connections::DisconnectAll() const {
  const std::lock_guard lock(mutex_);
  for (const auto& [fd, connection] : by_fd_) connection.Disconnect();
}

}  // namespace profd
