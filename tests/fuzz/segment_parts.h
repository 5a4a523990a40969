// A segment with its framing and compression taken off, so that they hide no decoder.
#pragma once

#include <string>
#include <string_view>

#include "lib/recording/segment.h"

namespace profd::fuzz {

std::string DismantleSegment(const Segment& segment);
// A segment file, from any bytes.
std::string AssembleSegment(std::string_view parts);

}  // namespace profd::fuzz
