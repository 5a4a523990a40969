// The capture thread wakes with its code in no cache, and would fetch it one miss after another.
// So what runs for every sample lies in one section, which is fetched as a whole in a tenth of
// that time.
#pragma once

#include "lib/base/prefetch.h"

// For functions that are not inline.
#define PROFD_HOT [[gnu::section("profd_hot")]]

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names.
extern "C" const char __start_profd_hot[], __stop_profd_hot[];
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace profd {

inline void FetchHotCode() {
  constexpr int kLine = 64;
  for (const char* line = __start_profd_hot; line < __stop_profd_hot; line += kLine) Prefetch(line);
}

}  // namespace profd
