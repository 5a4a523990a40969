// What the daemon, the worker's fork server and its jobs say to each other.
//
// For each process the daemon sends the server two sockets. The server keeps `control`: it writes
// the job's pid there and later its wait status, and kills the job when the daemon hangs up. The
// job gets `data`, and with it the files, so the server never holds a file whose close could block.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd::worker {

inline constexpr const char* kProcessName = "profd-worker";
inline constexpr const char* kInvocationFlag = "--internal-worker";
inline constexpr int kChannelFd = 3;
inline constexpr size_t kLongestMessage = 1024;
// A process takes further jobs until it is this old, and waits no longer than this for one.
inline constexpr Nanos kReusableFor = kSecond;
// The worker greets with this and its version, or else with an error message.
inline constexpr std::string_view kReady = "ready ";

// Carries the files, and is followed by the argument. A process keeps the memory and CPU limits of
// its first job.
struct JobHeader {
  char name[64] = {};
  uint64_t argument_size = 0;
  uint64_t memory = 0;
  uint64_t cpu_seconds = 0;
  int64_t nice = 0;
  uint64_t stays = 0;  // After a success, the process waits for another job.
};

// Followed by the output, or by the error's message.
struct ReplyHeader {
  uint64_t size = 0;
  uint32_t failed = 0;
  uint32_t code = 0;
};

// Never blocks.
Status SendWithFds(int socket, std::string_view bytes, std::span<const int> fds);

// Fills all of `bytes` from one message.
Result<std::vector<UniqueFd>> ReceiveWithFds(int socket, std::span<char> bytes);

}  // namespace profd::worker
