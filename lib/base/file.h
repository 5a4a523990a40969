#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd {

inline constexpr size_t kDefaultReadLimit = size_t{64} << 20;

// open(2), always with O_CLOEXEC.
Result<UniqueFd> OpenFile(const std::string& path, int flags, unsigned mode = 0600);

// A file in memory, which can be sealed.
Result<UniqueFd> NewMemfd(const char* name);

// Reads to the end, which works for /proc too. More than `limit` bytes is an error.
Result<std::string> ReadAll(int fd, size_t limit = kDefaultReadLimit);
Result<std::string> ReadFile(const std::string& path, size_t limit = kDefaultReadLimit);

// The number that is all of a kernel's file. Empty if there is none.
std::optional<uint32_t> ReadNumber(const std::string& path);

Status WriteAll(int fd, std::string_view bytes);

// The names in a directory, without "." and "..", in no particular order.
Result<std::vector<std::string>> ListDirectory(const std::string& path);

// mkdir -p.
Status MakeDirectories(const std::string& path, unsigned mode = 0700);

}  // namespace profd
