#include "worker/sandbox/channel.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>

namespace profd::worker {

Status Channel::Await(short events) const {
  while (true) {
    const Nanos left = std::clamp<Nanos>(deadline - MonotonicNow(), 0, kMinute);
    pollfd polled[] = {{socket, events, 0}, {cancel_fd, POLLIN, 0}};
    poll(polled, 2, static_cast<int>((left + kMillisecond - 1) / kMillisecond));
    if (polled[1].revents != 0) return Error{Code::kCancelled, "it was cancelled"};
    if (polled[0].revents != 0) return {};
    if (left == 0) return Error{Code::kDeadlineExceeded, "it passed its time limit"};
  }
}

Status Channel::Send(std::string_view bytes) const {
  while (!bytes.empty()) {
    PROFD_TRY(Await(POLLOUT));
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN) return Error{Code::kUnavailable, "it hung up"};
    if (sent > 0) bytes.remove_prefix(sent);
  }
  return {};
}

Status Channel::Receive(void* destination, size_t size) const {
  for (size_t done = 0; done < size;) {
    PROFD_TRY(Await(POLLIN));
    const ssize_t got =
        recv(socket, static_cast<char*>(destination) + done, size - done, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && errno != EAGAIN)) return Error{Code::kUnavailable, "it hung up"};
    if (got > 0) done += got;
  }
  return {};
}

}  // namespace profd::worker
