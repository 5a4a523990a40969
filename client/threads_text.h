// A thread dump for a person.
#pragma once

#include <string>

#include "profd/v1/summary.pb.h"

namespace profd::client {

// "1 thread running, 3 waiting and 8 idle".
std::string DescribeThreadCounts(const v1::Threads& dump);

// Deadlocks first, then threads in groups of one stack. `width` is 0 for no limit.
std::string FormatThreads(const v1::Threads& dump, bool idle_stacks, size_t width);

}  // namespace profd::client
