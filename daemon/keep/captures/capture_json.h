#pragma once

#include <string>

#include "store/capture.h"

namespace profd {

// The metadata file that captures.command gets. docs/captures.md lists its fields.
std::string CaptureJson(const Capture& capture);

}  // namespace profd
