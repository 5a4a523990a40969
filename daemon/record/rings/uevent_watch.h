// CPUs and modules that come and go leave no record, but each is announced by a uevent.
#pragma once

#include <string>

#include "lib/base/unique_fd.h"

namespace profd {

// A descriptor that becomes readable after a uevent.
class UeventSocket {
 public:
  UeventSocket();

  int fd() const { return socket_.get(); }  // Negative if the socket is not to be had.
  void Empty() const;

 private:
  UniqueFd socket_;
};

// The kernel's count of uevents. A socket in some namespaces hears nothing.
class UeventCounter {
 public:
  explicit UeventCounter(const std::string& sys);

  bool Changed();  // Since the last call.
  bool can_count() const { return !count_.empty(); }

 private:
  UniqueFd counter_;
  std::string count_;
};

}  // namespace profd
