#pragma once

#include "lib/query/profile.h"

namespace profd {

// Every wait ends in the same few functions of the kernel and the C library. Its site is the
// innermost frame before those, or a known lock function further out, such as PostgreSQL's.
// This gives the site of the stack that ends at each node, as a node; or nothing for CPU samples.
std::vector<uint32_t> WaitSites(const Profile& profile);

// Ends the stack of each row that is a wait at its site.
void CutWaitsAtSites(Profile& profile);

}  // namespace profd
