#pragma once

#include "daemon/record/pipeline/recorder.h"

namespace profd {

// What the status, the health service and /healthz mean by "recording".
inline bool IsRecording(const Recorder& recorder) {
  constexpr Nanos kStalledAfter = 10 * kSecond;
  return MonotonicNow() - recorder.last_progress() < kStalledAfter;
}

}  // namespace profd
