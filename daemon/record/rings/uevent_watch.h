#pragma once

#include <string>

#include "lib/base/unique_fd.h"

namespace profd {

// CPUs and modules that come and go leave no record, but each is announced by a uevent.
class UeventWatch {
 public:
  explicit UeventWatch(const std::string& sys);

  // Readable after a uevent. Negative if the socket is not to be had.
  int fd() const { return socket_.get(); }
  void EmptySocket() const;

  // Whether there has been one since the last call. This goes by the kernel's count, since a socket
  // in some namespaces hears nothing.
  bool Changed();
  bool can_count() const { return !count_.empty(); }

 private:
  UniqueFd socket_;
  UniqueFd counter_;
  std::string count_;
};

}  // namespace profd
