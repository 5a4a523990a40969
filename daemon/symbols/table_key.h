// What tables are stored under. Every key is safe as a file name, whatever it is made from.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "process/process_key.h"

namespace profd {

// Build IDs are raw bytes.
std::string BinaryKey(std::string_view build_id);
std::string KernelKey(std::string_view boot_id);
std::string ModuleKey(std::string_view boot_id, std::string_view bracketed_name, uint64_t start,
                      std::string_view build_id = "");
std::string JitKey(std::string_view boot_id, const ProcessKey& process);

bool IsKernelKey(std::string_view key);  // Or a module's.

}  // namespace profd
