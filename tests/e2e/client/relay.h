#pragma once

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <thread>

#include "lib/base/file.h"
#include "support/check.h"

namespace profd::test {

inline UniqueFd UnixSocketAt(const std::string& path,
                             int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof(address.sun_path) - 1);
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (attach(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
    Must(SystemError(path));
  }
  return fd;
}

// Stands between one client and the real daemon, and spoils the answer. The connection is cut when
// this is destroyed.
class Relay {
 public:
  struct Fault {
    size_t stall_after = SIZE_MAX;  // Bytes.
    std::string garble;             // Wherever this text passes, a bit of it is flipped.
  };

  Relay(const std::string& path, const std::string& daemon, Fault fault)
      : listener_(UnixSocketAt(path, bind)), fault_(std::move(fault)) {
    listen(listener_.get(), 1);
    thread_ = std::jthread([=, this](const std::stop_token& stop) { Serve(daemon, stop); });
  }

 private:
  void Serve(const std::string& path, const std::stop_token& stop) {
    for (pollfd waiting{listener_.get(), POLLIN}; poll(&waiting, 1, 20) <= 0;) {
      if (stop.stop_requested()) return;
    }
    const UniqueFd client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    const UniqueFd daemon = UnixSocketAt(path, connect);
    while (!stop.stop_requested()) {
      const bool stalled = passed_ > fault_.stall_after;
      pollfd ends[] = {{client.get(), POLLIN}, {stalled ? -1 : daemon.get(), POLLIN}};
      poll(ends, 2, 20);
      if (ends[0].revents != 0 && !Pass(client, daemon, false)) return;
      if (ends[1].revents != 0 && !Pass(daemon, client, true)) return;
    }
  }

  bool Pass(const UniqueFd& from, const UniqueFd& to, bool is_answer) {
    char bytes[4096];
    const ssize_t count = read(from.get(), bytes, sizeof(bytes));
    if (count <= 0) return false;
    if (is_answer) passed_ += count;
    if (is_answer && !fault_.garble.empty()) {
      const size_t found = std::string_view(bytes, count).find(fault_.garble);
      if (found != std::string_view::npos) bytes[found] ^= 1;
    }
    return send(to.get(), bytes, count, MSG_NOSIGNAL) == count;
  }

  const UniqueFd listener_;
  const Fault fault_;
  size_t passed_ = 0;
  std::jthread thread_;
};

}  // namespace profd::test
