// Tells one ELF file from another.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/recording/binary.h"

namespace profd {

class ElfFile;

inline constexpr size_t kMaxBuildIdBytes = 64;
inline constexpr size_t kMaxIdentityBytes = 1 + kDigestBytes + kMaxBuildIdBytes;

// In the worker.
std::string EncodeIdentity(const ElfFile& file);

// In the daemon, which asks the file itself for its owner.
std::optional<Identity> DecodeIdentity(std::string_view reply, int fd);

}  // namespace profd
