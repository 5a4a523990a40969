#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace profd {

// What follows "NAME:" in /proc/PID/status or fdinfo, on any line but the first. That one holds the
// name that the process chose.
std::string_view StatusField(std::string_view status, std::string_view name);
std::vector<uint32_t> StatusNumbers(std::string_view status, std::string_view name);

// From the text of /proc/PID/statm. 0 if that is empty, as when the process is gone.
uint64_t ResidentBytesIn(std::string_view statm);

}  // namespace profd
