#pragma once

#include <sys/eventfd.h>

#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd {

// A descriptor that any thread can make readable, to wake another from poll.
class Wakeup {
 public:
  static Result<Wakeup> Create() {
    Wakeup wakeup;
    wakeup.fd_.Reset(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!wakeup.fd_.valid()) return SystemError("cannot create an eventfd");
    return wakeup;
  }

  int fd() const { return fd_.get(); }
  void Signal() const { eventfd_write(fd_.get(), 1); }
  void Clear() const {
    eventfd_t count = 0;
    eventfd_read(fd_.get(), &count);
  }

 private:
  UniqueFd fd_;
};

}  // namespace profd
