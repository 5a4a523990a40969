#include "daemon/serve/grpc/call.h"

#include <algorithm>
#include <thread>

#include "lib/base/log.h"

namespace profd {

Error CallCancelled() { return {Code::kCancelled, "the call was cancelled"}; }

Status WaitUntil(const Call& call, Nanos time) {
  // gRPC's synchronous calls can be asked about cancellation, but not waited on.
  constexpr Nanos kPollInterval = 100 * kMillisecond;
  while (!call.cancelled()) {
    const Nanos left = time - MonotonicNow();
    if (left <= 0) return {};
    std::this_thread::sleep_for(std::chrono::nanoseconds(std::min(left, kPollInterval)));
  }
  return CallCancelled();
}

void Audit(std::string_view who, std::string_view action) {
  Log(LogLevel::kInfo, "audit: {} {}", who, action);
}

}  // namespace profd
