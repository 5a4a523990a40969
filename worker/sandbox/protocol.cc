#include "worker/sandbox/protocol.h"

#include <sys/socket.h>

#include <cstring>

#include "worker/sandbox/worker.h"

namespace profd::worker {
namespace {

struct Envelope {
  Envelope(const char* bytes, size_t size) : vector{const_cast<char*>(bytes), size} {
    message.msg_iov = &vector;
    message.msg_iovlen = 1;
    message.msg_control = control;
    message.msg_controllen = sizeof control;
  }

  iovec vector;
  msghdr message{};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int) * kMaxJobFds)] = {};
};

}  // namespace

Status SendWithFds(int socket, std::string_view bytes, std::span<const int> fds) {
  if (fds.size() > kMaxJobFds) return Error{Code::kInvalidArgument, "too many files for one job"};
  Envelope envelope(bytes.data(), bytes.size());
  if (fds.empty()) {
    envelope.message.msg_controllen = 0;
  } else {
    cmsghdr* header = CMSG_FIRSTHDR(&envelope.message);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    header->cmsg_len = CMSG_LEN(fds.size_bytes());
    std::memcpy(CMSG_DATA(header), fds.data(), fds.size_bytes());
    envelope.message.msg_controllen = CMSG_SPACE(fds.size_bytes());
  }
  if (sendmsg(socket, &envelope.message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0) {
    return SystemError("cannot reach the worker");
  }
  return {};
}

Result<std::vector<UniqueFd>> ReceiveWithFds(int socket, std::span<char> bytes) {
  Envelope envelope(bytes.data(), bytes.size());
  const ssize_t size = TEMP_FAILURE_RETRY(recvmsg(socket, &envelope.message, 0));
  if (size < 0) return SystemError("cannot receive a job");
  std::vector<UniqueFd> fds;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&envelope.message)) {
    for (size_t at = 0; CMSG_LEN(at) < header->cmsg_len; at += sizeof(int)) {
      int fd = -1;
      std::memcpy(&fd, CMSG_DATA(header) + at, sizeof fd);
      fds.emplace_back(fd);
    }
  }
  if (static_cast<size_t>(size) != bytes.size()) return Error{Code::kCancelled, "the daemon left"};
  return fds;
}

}  // namespace profd::worker
