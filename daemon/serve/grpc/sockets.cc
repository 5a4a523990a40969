#include "daemon/serve/grpc/sockets.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <memory>
#include <vector>

#include "lib/base/host_port.h"
#include "lib/base/text.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr int kSocketType = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;

void SetOption(int socket, int level, int name, int value) {
  setsockopt(socket, level, name, &value, sizeof value);
}

Status RemoveStaleSocket(const std::string& path, const sockaddr_un& address) {
  struct stat status{};
  if (lstat(path.c_str(), &status) != 0) return {};
  if (!S_ISSOCK(status.st_mode)) {
    return Error{Code::kAlreadyExists,
                 path + " exists and is not a socket; move it away, or choose another --socket"};
  }
  const UniqueFd probe(socket(AF_UNIX, kSocketType, 0));
  if (connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ||
      errno == EAGAIN || errno == EPROTOTYPE) {
    return Error{Code::kAlreadyExists,
                 "another program listens on " + path + "; stop it, or choose another --socket"};
  }
  if (unlink(path.c_str()) != 0) return SystemError("cannot replace " + path);
  return {};
}

Result<gid_t> FindGroup(const std::string& name) {
  std::vector<char> strings(4 * kKiB);
  group entry{};
  group* found = nullptr;
  while (getgrnam_r(name.c_str(), &entry, strings.data(), strings.size(), &found) == ERANGE &&
         strings.size() < 16 * kMiB) {
    strings.resize(strings.size() * 4);
  }
  if (found != nullptr) return entry.gr_gid;
  if (const auto number = ParseInteger<gid_t>(name)) return *number;
  return Error{Code::kNotFound,
               fmt::format("there is no group \"{0}\" (server.group), so only root can connect. "
                           "Run `groupadd --system {0}` and reload profd",
                           name)};
}

std::string AddressOf(int socket, int (*query)(int, sockaddr*, socklen_t*)) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  char host[NI_MAXHOST];
  char port[NI_MAXSERV];
  if (query(socket, address, &size) != 0 ||
      getnameinfo(address, size, host, sizeof host, port, sizeof port,
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return "an unknown address";
  }
  return HostPort{host, ParseInteger<uint16_t>(port).value_or(0)}.ToString();
}

}  // namespace

Result<UniqueFd> ListenOnPath(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    return Error{Code::kInvalidArgument, path + " is too long for a socket"};
  }
  path.copy(address.sun_path, path.size());
  PROFD_TRY(RemoveStaleSocket(path, address));
  UniqueFd listener(socket(AF_UNIX, kSocketType, 0));
  if (!listener.valid() ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      chmod(path.c_str(), 0600) != 0 || listen(listener.get(), SOMAXCONN) != 0) {
    return SystemError("cannot listen on " + path);
  }
  return listener;
}

Status ShareWithGroup(const std::string& path, const std::string& group) {
  const Result<gid_t> id = FindGroup(group);
  if (id.ok() && lchown(path.c_str(), -1, *id) == 0 && chmod(path.c_str(), 0660) == 0) return {};
  const Error error =
      id.ok() ? SystemError(fmt::format("cannot give {} to group {}", path, group)) : id.error();
  chmod(path.c_str(), 0600);
  return group.empty() ? Status() : error;
}

Result<UniqueFd> ListenOnTcp(const std::string& address, int replaced) {
  PROFD_ASSIGN(const HostPort wanted, ParseHostPort(address));
  const addrinfo hints{.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int failure =
          getaddrinfo(wanted.host.c_str(), std::to_string(wanted.port).c_str(), &hints, &first)) {
    return Error{Code::kInvalidArgument, fmt::format("server.listen: cannot resolve {}: {}",
                                                     wanted.host, gai_strerror(failure))};
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  int failure = 0;
  for (const addrinfo* choice = first; choice != nullptr && failure != EADDRINUSE;
       choice = choice->ai_next) {
    UniqueFd listener(socket(choice->ai_family, kSocketType, 0));
    SetOption(listener.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    // Shared only for this moment, so that the old one need not close before the new one works.
    const auto share_port = [&](bool share) {
      if (replaced < 0) return;
      for (const int fd : {replaced, listener.get()})
        SetOption(fd, SOL_SOCKET, SO_REUSEPORT, share);
    };
    share_port(true);
    const bool listening = bind(listener.get(), choice->ai_addr, choice->ai_addrlen) == 0 &&
                           listen(listener.get(), SOMAXCONN) == 0;
    failure = errno;
    share_port(false);
    if (listening) return listener;
  }
  Error error = SystemError("cannot listen on " + address, failure);
  error.message += "; choose another server.listen";
  return error;
}

std::string LocalAddress(int socket) { return AddressOf(socket, getsockname); }
std::string PeerAddress(int socket) { return AddressOf(socket, getpeername); }

void TuneTcpConnection(int socket) {
  SetOption(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
  SetOption(socket, IPPROTO_TCP, TCP_KEEPCNT, 6);
}

}  // namespace profd
