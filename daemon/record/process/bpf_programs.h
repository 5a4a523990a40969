#pragma once

#include <cstdint>
#include <map>

namespace profd {

// The length of each compiled BPF function, by its address. Empty if the kernel refuses to tell.
std::map<uint64_t, uint32_t> BpfFunctionLengths();

}  // namespace profd
