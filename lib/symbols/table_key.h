// What tables are stored under. Every key is safe as a file name, whatever it is made from.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lib/recording/binary.h"
#include "lib/recording/process_key.h"

namespace profd {

inline constexpr size_t kPerfBuildIdBytes = 20;  // perf ignores the rest.

// Build IDs are raw bytes.
std::string BinaryKey(const Identity& identity);
std::string LinesKey(const Identity& identity);
std::string KernelKey(std::string_view boot_id);
std::string ModuleKey(std::string_view boot_id, std::string_view bracketed_name, uint64_t start,
                      std::string_view build_id = "");
std::string JitKey(std::string_view boot_id, const ProcessKey& process);

bool IsKernelKey(std::string_view key);  // Or a module's.

// Empty for a key of another kind. The identity has no origin.
std::optional<Identity> ParseBinaryKey(std::string_view key);
std::optional<ProcessKey> ParseJitKey(std::string_view key);

// How the keys begin of: files that perf would take for one, a boot's JIT code, and one pid's.
std::string BinaryKeyPrefix(std::string_view build_id);
std::string JitKeyPrefix(std::string_view boot_id);
std::string PidPrefixOf(std::string_view jit_key);

// A build ID for what has none, or must not be taken for another file that has the same.
std::string DeriveBuildId(std::string_view subject);

}  // namespace profd
