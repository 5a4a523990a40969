#include "daemon/record/rings/uevent_watch.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <utility>

namespace profd {

UeventSocket::UeventSocket()
    : socket_(
          socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT)) {
  const int least = 0;  // What the messages say does not matter.
  setsockopt(fd(), SOL_SOCKET, SO_RCVBUF, &least, sizeof least);
  const sockaddr_nl from_kernel{.nl_family = AF_NETLINK, .nl_groups = 1};
  if (bind(fd(), reinterpret_cast<const sockaddr*>(&from_kernel), sizeof from_kernel) != 0) {
    socket_.Reset();
  }
}

void UeventSocket::Empty() const {
  constexpr int kMostMessages = 16;
  for (int i = 0; i < kMostMessages; ++i) {
    if (char byte = 0; recv(fd(), &byte, 1, 0) < 0 && errno != ENOBUFS) return;
  }
}

UeventCounter::UeventCounter(const std::string& sys)
    : counter_(open((sys + "/kernel/uevent_seqnum").c_str(), O_RDONLY | O_CLOEXEC)) {}

bool UeventCounter::Changed() {
  std::array<char, 24> digits{};
  const ssize_t length = pread(counter_.get(), digits.data(), digits.size(), 0);
  const std::string_view count(digits.data(), std::max<ssize_t>(length, 0));
  return std::exchange(count_, count) != count;
}

}  // namespace profd
