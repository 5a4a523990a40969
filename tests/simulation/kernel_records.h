// Records as the kernel writes them for profd's events.
#pragma once

#include <string>

#include "daemon/record/rings/parser.h"

namespace profd::test {

std::string EncodeTracking(const TrackingRecord& record);

// Its event ID is `sample.event`. The stack's space is reserved, as the kernel does.
std::string EncodeSample(const RawSample& sample, const SampleLayout& layout,
                         size_t reserved_stack = 0);

std::string EncodeLost(uint64_t count);
std::string EncodeThrottle(Nanos time, bool throttled, int32_t pid = 1);

}  // namespace profd::test
