// From the window that a request names to the segments that hold it.
#pragma once

#include <string>

#include "daemon/serve/grpc/backend.h"
#include "lib/recording/window.h"
#include "profd/v1/common.pb.h"

namespace profd {

inline constexpr Nanos kLongestWait = kHour;
inline constexpr uint32_t kMaxWaiters = 64;

// A call holds one of these while it waits for a time to come. It is no export slot.
Result<Quota::Ticket> AdmitWaiter(Backend& backend);

// Waits for the window's end, flushes the recorder and pins what is held. Call it before
// ExportPool::Run. Reading the result stops when the call is cancelled. For a command's window it
// may set `filter.command`.
Result<Window> OpenWindow(Backend& backend, const Call& call, const v1::Window& request,
                          Filter& filter);

// For the audit log: "2026-03-01 14:32:10.250 +30s".
std::string Describe(const Window& window);

}  // namespace profd
