#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace profd {

// One zstd frame that holds the parts back to back. Each part gets its own entropy tables, so
// columns of unlike data should be separate parts.
std::string Compress(std::span<const std::string_view> parts, int level = 1);
std::string Compress(std::string_view bytes, int level = 1);

// As the frame states it. That of a damaged frame is huge.
uint64_t DecompressedSize(std::string_view frame);

// Refuses a frame that would grow past `limit` bytes.
Result<std::string> Decompress(std::string_view frame, size_t limit);

// The first `size` bytes, or fewer if the frame ends before. Damage after them may go unnoticed.
Result<std::string> DecompressStart(std::string_view frame, size_t size);

}  // namespace profd
