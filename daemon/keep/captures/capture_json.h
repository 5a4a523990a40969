#pragma once

#include <string>

#include "daemon/keep/captures/capture.h"

namespace profd {

// The metadata file that captures.command gets. docs/captures.md lists its fields.
std::string CaptureJson(const Capture& capture);

}  // namespace profd
