#pragma once

#include "daemon/base/system_roots.h"
#include "lib/recording/segment.h"

namespace profd {

// Refuses namespaces in which the kernel's records would not mean what they say.
Status CheckNamespaces(const SystemRoots& roots);

// Without the kernel's addresses.
Result<HostInfo> ReadHostInfo(const SystemRoots& roots);

// Empty if it cannot be read.
std::string ReadHostname();

}  // namespace profd
