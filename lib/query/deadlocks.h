#pragma once

#include <cstdint>
#include <map>
#include <vector>

namespace profd {

// `holders` has the thread that each stuck thread waits for. Gives each cycle, from its lowest ID.
std::vector<std::vector<int32_t>> FindCycles(const std::map<int32_t, int32_t>& holders);

}  // namespace profd
