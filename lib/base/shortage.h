#pragma once

#include <cerrno>

#include "lib/base/result.h"

namespace profd {

// Whether it failed for lack of descriptors or memory. That passes, and says nothing about the
// file, so it must never be taken for damage.
inline bool IsShortage(const Error& error) {
  const int number = error.system_errno;
  return number == EMFILE || number == ENFILE || number == ENOMEM;
}

}  // namespace profd
