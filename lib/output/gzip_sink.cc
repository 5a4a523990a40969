#include "lib/output/gzip_sink.h"

#define ZLIB_CONST
#include <zlib.h>

namespace profd {

GzipSink::GzipSink(Sink& next)
    : next_(next), stream_(std::make_unique<z_stream>()), buffer_(size_t{64} << 10, '\0') {
  constexpr int kLevel = 3;
  constexpr int kWithGzipHeader = MAX_WBITS + 16;
  constexpr int kMemoryLevel = 8;
  // If this fails, so does the first deflate.
  deflateInit2(stream_.get(), kLevel, Z_DEFLATED, kWithGzipHeader, kMemoryLevel,
               Z_DEFAULT_STRATEGY);
}

GzipSink::~GzipSink() { deflateEnd(stream_.get()); }

Status GzipSink::Write(std::string_view bytes) { return Deflate(bytes, Z_NO_FLUSH); }

Status GzipSink::Finish() { return Deflate({}, Z_FINISH); }

Status GzipSink::Deflate(std::string_view bytes, int flush) {
  stream_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream_->avail_in = bytes.size();
  do {
    stream_->next_out = reinterpret_cast<Bytef*>(buffer_.data());
    stream_->avail_out = buffer_.size();
    if (deflate(stream_.get(), flush) == Z_STREAM_ERROR) {
      return Error{Code::kResourceExhausted, "cannot compress: zlib is out of memory"};
    }
    const size_t size = buffer_.size() - stream_->avail_out;
    if (size > 0) PROFD_TRY(next_.Write({buffer_.data(), size}));
  } while (stream_->avail_out == 0);
  return {};
}

}  // namespace profd
