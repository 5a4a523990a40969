// While tracking records are lost, a process can unload a library, load another in its place, and
// even put the first one back. No reading of /proc, before or after, shows what a sample ran in.
#pragma once

#include "daemon/record/process/address_space.h"

namespace profd {

// Whether a process keeps this mapping for life: it is of the main program, the loader, the C
// library or the vdso, or it is no file's. `program_at` is as in Process.
bool IsLasting(const Mapping& mapping, const AddressSpace& space, uint64_t program_at);

}  // namespace profd
