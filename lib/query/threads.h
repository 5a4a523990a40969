// What every thread was doing at one moment.
#pragma once

#include "lib/query/summaries.h"

namespace profd {

// Only this much of a window's end is searched for a pass.
inline constexpr Nanos kThreadsLookBack = 5 * kSecond;

// As of the window's last pass.
Result<v1::SummarizeResponse> SummarizeThreads(const NamedWindow& source);

}  // namespace profd
