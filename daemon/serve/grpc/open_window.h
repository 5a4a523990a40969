// From the window or the capture that a request names to a recording.
#pragma once

#include <string>

#include "daemon/serve/grpc/backend.h"
#include "lib/query/kept_recording.h"

namespace profd {

inline constexpr Nanos kLongestWait = kHour;
inline constexpr uint32_t kMaxWaiters = 64;

// A call holds one of these while it waits for a time to come. It is no export slot.
Result<Quota::Ticket> AdmitWaiter(Backend& backend);

// Waits for the window's end, flushes the recorder and pins what is held. Call it before
// ExportPool::Run. Reading the result stops when the call is cancelled.
Result<Recording> OpenLive(Backend& backend, const Call& call, const v1::Window& window,
                           const v1::Filter& filter);
// The same for a window that may span reboots: a recording for each boot, oldest first.
Result<std::vector<Recording>> OpenEachBoot(Backend& backend, const Call& call,
                                            const v1::Window& window, const v1::Filter& filter);

// The same for a window that is open already.
Recording LiveRecording(Backend& backend, const Call& call, Window window, Filter filter);

// A capture, by its ID or the start of that.
Result<KeptRecording> OpenKept(Backend& backend, const Call& call, const std::string& capture_id);

// For the audit log: "2026-03-01 14:32:10.250 +30s".
std::string Describe(const Window& window);
std::string Describe(std::span<const Recording> boots);

}  // namespace profd
