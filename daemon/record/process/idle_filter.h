#pragma once

#include <vector>

#include "daemon/record/process/kernel_reader.h"

namespace profd {

// Tells the idle task's own loop from the interrupt work that runs on top of it.
class IdleFilter {
 public:
  explicit IdleFilter(std::vector<KernelRange> interrupt_code = {})
      : interrupt_code_(std::move(interrupt_code)) {}

  // For the kernel call chain of a sample of the idle task.
  bool InIdleLoop(std::string_view chain);

 private:
  bool NoDeeperThanHalt(std::string_view chain);

  std::vector<KernelRange> interrupt_code_;
  uint64_t candidate_ = 0;
  int votes_ = 0;
  size_t halt_depth_ = 0;
};

}  // namespace profd
