#pragma once

#include <compare>
#include <cstdint>

#include "lib/base/clock.h"

namespace profd {

// One program run by one process: a fork or an exec starts a new one. Unique within a boot.
struct ProcessKey {
  int32_t pid = 0;
  Nanos started = 0;  // The fork or exec; for a process found in /proc, when it was found.

  auto operator<=>(const ProcessKey&) const = default;
};

}  // namespace profd
