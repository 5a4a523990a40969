#pragma once

#include <string>

#include "daemon/keep/captures/capture.h"
#include "profd/v1/explain.pb.h"

namespace profd {

// The metadata file that captures.command gets. docs/history.md lists its fields.
std::string CaptureJson(const Capture& capture, std::span<const v1::Finding> findings);

}  // namespace profd
