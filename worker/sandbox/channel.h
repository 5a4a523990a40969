#pragma once

#include <cstddef>
#include <string_view>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace profd::worker {

// Transfers on a socket, up to a deadline.
struct Channel {
  int socket;
  Nanos deadline;
  int cancel_fd = -1;

  Status Await(short events) const;
  Status Send(std::string_view bytes) const;
  Status Receive(void* destination, size_t size) const;
};

}  // namespace profd::worker
