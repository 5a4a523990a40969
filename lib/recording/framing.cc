#include "lib/recording/framing.h"

#include <fmt/core.h>
#include <zlib.h>

#include <bit>

#include "lib/base/bytes.h"

namespace profd {

static_assert(std::endian::native == std::endian::little, "the formats are little-endian");

uint32_t Checksum(std::string_view bytes, uint32_t before) {
  return crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

std::string Preamble(const FileFormat& format) {
  std::string out(format.magic);
  PutRaw(out, format.version);
  PutRaw(out, Checksum(out));
  return out;
}

void PutFrame(std::string& out, std::string_view payload) {
  const size_t start = out.size();
  PutRaw(out, static_cast<uint32_t>(payload.size()));
  out += payload;
  PutRaw(out, Checksum(std::string_view(out).substr(start)));
}

Status TakePreamble(std::string_view& bytes, const FileFormat& format) {
  ByteReader reader(bytes);
  const std::string_view magic = reader.Bytes(format.magic.size());
  const auto version = reader.Raw<uint32_t>();
  const auto checksum = reader.Raw<uint32_t>();
  // The checksum keeps a flipped bit from passing for a newer version.
  if (!reader.ok() || magic != format.magic ||
      checksum != Checksum(bytes.substr(0, magic.size() + sizeof version))) {
    return Error{Code::kDataLoss, "its first bytes are damaged"};
  }
  if (version > format.version) return NewerFormat(version, format.version);
  bytes = reader.rest();
  return {};
}

std::optional<std::string_view> TakeFrame(std::string_view& bytes) {
  ByteReader reader(bytes);
  const std::string_view payload = reader.Bytes(reader.Raw<uint32_t>());
  const auto checksum = reader.Raw<uint32_t>();
  if (!reader.ok() || checksum != Checksum(bytes.substr(0, sizeof(uint32_t) + payload.size()))) {
    return std::nullopt;
  }
  bytes = reader.rest();
  return payload;
}

Error NewerFormat(uint32_t found, uint32_t known) {
  return {Code::kUnimplemented,
          fmt::format("a newer profd wrote it (format {}, and this one knows {})", found, known)};
}

}  // namespace profd
