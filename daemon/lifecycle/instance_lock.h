#pragma once

#include <memory>
#include <string>

#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd {

// Keeps a second daemon off the socket and the state directory, whose directories it creates.
// The kernel drops the locks however the process ends.
class InstanceLock {
 public:
  static Result<std::unique_ptr<InstanceLock>> Take(const std::string& socket,
                                                    const std::string& state_dir);
  ~InstanceLock();

 private:
  InstanceLock() = default;
  Status LockSocket(const std::string& socket);
  Status LockStateDirectory(const std::string& path);

  std::string socket_lock_path_;
  UniqueFd socket_lock_;
  UniqueFd state_lock_;
};

}  // namespace profd
