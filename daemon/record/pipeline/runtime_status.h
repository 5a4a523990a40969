#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace profd {

// As in v1::RuntimeStatus.
struct RuntimeStatus {
  struct Unread {
    int32_t pid = 0;
    std::string name;
    std::string reason;
  };

  std::string name;
  uint64_t stacks_total = 0;
  uint32_t processes = 0;
  uint32_t unread_processes = 0;
  std::vector<Unread> unread;
  std::string why_absent;  // Empty if this host lets its frames be read.
};

}  // namespace profd
