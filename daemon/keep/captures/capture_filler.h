// Moves a pending capture on: copies what has been recorded of its window, and completes it once
// the window is over.
#pragma once

#include <functional>

#include "daemon/keep/captures/capture_service.h"
#include "daemon/keep/captures/capture_store.h"

namespace profd {

// Whether the same attempt may work later.
bool IsTransient(const Error& error);

// Changes the draft and its files, and leaves committing to the caller. One that has been
// `promised` to someone is cut short rather than refused when it outgrows its room.
Status FillCapture(const CaptureOptions& options, CaptureStore& store, CaptureRecord& draft,
                   bool promised, const std::function<bool()>& cancelled);

}  // namespace profd
