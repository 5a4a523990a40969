#pragma once

#include <absl/synchronization/mutex.h>

namespace profd {

// Call it before any use of gRPC. Debian's Abseil looks for deadlocks, which costs each of gRPC's
// locks a global lock and a walk of the stack.
inline void SetUpGrpc() { absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore); }

}  // namespace profd
