#pragma once

#include <functional>

#include "lib/recording/window.h"

namespace profd {

// Calls `visit` for each binary that a frame of the window's samples lies in, and for JIT code
// once for each process. Pairs repeat across segments.
Status ForEachUsedBinary(
    const Window& window, const Filter& filter,
    const std::function<void(const StoredBinary&, const StoredProcess&)>& visit);

}  // namespace profd
