#include "lib/base/compress.h"

#include <zstd.h>

#include <zstd_errors.h>
#include <memory>
#include <new>
#include <utility>

namespace profd {
namespace {

constexpr std::pair<ZSTD_cParameter, int> kParameters[] = {
    // A larger context would be mapped afresh each time, and cost more in page faults than in work.
    {ZSTD_c_windowLog, 15},
    {ZSTD_c_hashLog, 11},
    // In a column, a shorter match is chance, and takes more bits than its literals.
    {ZSTD_c_minMatch, 7},
};

Error DecompressionFailure(size_t result) {
  if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) {
    return SystemError("cannot decompress", ENOMEM);
  }
  return {Code::kDataLoss, "compressed data is damaged"};
}

}  // namespace

std::string Compress(std::span<const std::string_view> parts, int level) {
  constexpr size_t kBlockOverhead = 16;
  size_t total = 0;
  for (const std::string_view part : parts) total += part.size();

  const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                   ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  for (const auto& [parameter, value] : kParameters) {
    ZSTD_CCtx_setParameter(context.get(), parameter, value);
  }
  ZSTD_CCtx_setPledgedSrcSize(context.get(), total);

  std::string frame(ZSTD_compressBound(total) + kBlockOverhead * (parts.size() + 1), '\0');
  ZSTD_outBuffer out{frame.data(), frame.size(), 0};
  const auto feed = [&](std::string_view part, ZSTD_EndDirective directive) {
    ZSTD_inBuffer in{part.data(), part.size(), 0};
    // The output has room for the worst case, so only an allocation can fail.
    if (ZSTD_compressStream2(context.get(), &out, &in, directive) != 0) throw std::bad_alloc();
  };
  for (const std::string_view part : parts) feed(part, ZSTD_e_flush);
  feed({}, ZSTD_e_end);
  return frame.substr(0, out.pos);
}

std::string Compress(std::string_view bytes, int level) { return Compress({&bytes, 1}, level); }

uint64_t DecompressedSize(std::string_view frame) {
  return ZSTD_getFrameContentSize(frame.data(), frame.size());
}

Result<std::string> Decompress(std::string_view frame, size_t limit) {
  const uint64_t size = DecompressedSize(frame);
  if (size > limit) return Error{Code::kDataLoss, "compressed data is damaged or too large"};
  std::string bytes(size, '\0');
  const size_t result = ZSTD_decompress(bytes.data(), bytes.size(), frame.data(), frame.size());
  if (result != size) return DecompressionFailure(result);
  return bytes;
}

Result<std::string> DecompressStart(std::string_view frame, size_t size) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx);
  if (!context) throw std::bad_alloc();
  std::string bytes(size, '\0');
  ZSTD_inBuffer in{frame.data(), frame.size(), 0};
  ZSTD_outBuffer out{bytes.data(), bytes.size(), 0};
  const size_t result = ZSTD_decompressStream(context.get(), &out, &in);
  if (ZSTD_isError(result) != 0) return DecompressionFailure(result);
  bytes.resize(out.pos);
  return bytes;
}

}  // namespace profd
