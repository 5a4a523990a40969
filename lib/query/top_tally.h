// A row of top before it becomes a message. Its names point into the profile.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "lib/query/wait_mix.h"
#include "lib/recording/container.h"

namespace profd {

// As in v1::TopRow, with weights.
struct TopTally {
  std::string_view name;  // Empty for a pod, which `container` names.
  std::string_view binary;
  std::string_view process;
  std::string_view script;
  std::string_view user;
  int32_t pid = 0;
  int32_t tid = 0;
  uint32_t processes = 0;
  uint32_t threads = 0;
  uint64_t self = 0;
  uint64_t total = 0;
  uint64_t execs = 0;
  std::vector<std::string_view> frames;
  WaitMix waits;  // Of `self`.
  std::string_view file;
  uint32_t line = 0;
  Container container;
};

}  // namespace profd
