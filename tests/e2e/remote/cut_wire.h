#pragma once

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include <functional>
#include <thread>

#include "lib/base/unique_fd.h"

namespace profd::test {

// Invalid if nothing listens on that port of 127.0.0.1.
inline UniqueFd ConnectToPort(int port) {
  UniqueFd fd(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  if (connect(fd.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    return {};
  return fd;
}

// Carries connections to a loopback port, one at a time. When one has brought `limit` bytes back,
// it calls `on_limit` and drops the rest, so that a stream ends at a known point.
class CutWire {
 public:
  CutWire(int server_port, size_t limit, std::function<void()> on_limit)
      : listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
    sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), 4) != 0 ||
        getsockname(listener_.get(), generic, &size) != 0) {
      throw std::runtime_error("cannot listen");
    }
    port_ = ntohs(address.sin_port);
    thread_ = std::jthread([=, this] {
      while (true) {
        const UniqueFd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
        if (!client.valid()) return;
        const UniqueFd server = ConnectToPort(server_port);
        if (server.valid() && Carry(client.get(), server.get(), limit)) on_limit();
      }
    });
  }
  ~CutWire() { shutdown(listener_.get(), SHUT_RDWR); }

  int port() const { return port_; }

 private:
  // True if it reached the limit.
  static bool Carry(int client, int server, size_t limit) {
    pollfd ends[] = {{client, POLLIN, 0}, {server, POLLIN, 0}};
    for (size_t carried = 0; carried < limit;) {
      poll(ends, 2, -1);
      const int from = ends[0].revents != 0 ? 0 : 1;
      char bytes[4096];
      const ssize_t size = recv(ends[from].fd, bytes, sizeof bytes, 0);
      if (size <= 0 || send(ends[1 - from].fd, bytes, size, MSG_NOSIGNAL) != size) return false;
      if (from == 1) carried += size;
    }
    return true;
  }

  UniqueFd listener_;
  int port_ = 0;
  std::jthread thread_;
};

}  // namespace profd::test
