#include "api/connections.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>

namespace profd {
namespace {

ino_t SocketInode(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

}  // namespace

void Connection::Disconnect() const {
  if (SocketInode(fd) != inode) return;
  // The number could be reused between a check and the shutdown; a copy's cannot.
  const UniqueFd copy(fcntl(fd, F_DUPFD_CLOEXEC, 0));
  if (SocketInode(copy.get()) == inode) shutdown(copy.get(), SHUT_RDWR);
}

bool Connections::Add(int fd, Peer peer) {
  const std::lock_guard lock(mutex_);
  std::erase_if(by_fd_,
                [](const auto& entry) { return SocketInode(entry.first) != entry.second.inode; });
  const size_t alike = std::ranges::count_if(by_fd_, [&](const auto& entry) {
    return entry.second.peer.kind == peer.kind && entry.second.peer.unlisted == peer.unlisted;
  });
  if (alike >= (peer.unlisted ? kMaxUnlistedConnections : kMaxConnections)) return false;
  by_fd_[fd] = {fd, SocketInode(fd), std::move(peer)};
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
