// What all of the store's own files share: a versioned preamble, then checksummed frames.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace profd {

struct FileFormat {
  std::string_view magic;  // Eight bytes.
  uint32_t version;
};

// CRC-32. `before` is that of the bytes that precede these.
uint32_t Checksum(std::string_view bytes, uint32_t before = 0);

std::string Preamble(const FileFormat& format);
void PutFrame(std::string& out, std::string_view payload);

// Consumes the preamble. Fails with NewerFormat or kDataLoss.
Status TakePreamble(std::string_view& bytes, const FileFormat& format);

// Consumes a frame, unless it is cut short or damaged.
std::optional<std::string_view> TakeFrame(std::string_view& bytes);

Error NewerFormat(uint32_t found, uint32_t known);
inline bool IsNewerFormat(const Error& error) { return error.code == Code::kUnimplemented; }

}  // namespace profd
