#pragma once

#include <cstdint>
#include <string>

#include "lib/base/clock.h"

namespace profd {

// A change that the kernel made to its own code.
struct TextPoke {
  Nanos time = 0;
  int32_t cpu = 0;
  uint64_t address = 0;
  std::string old_bytes;
  std::string new_bytes;

  bool operator==(const TextPoke&) const = default;
};

}  // namespace profd
