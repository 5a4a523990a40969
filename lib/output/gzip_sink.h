#pragma once

#include <memory>

#include "lib/base/sink.h"

struct z_stream_s;

namespace profd {

// Passes on what it is given, as one gzip member.
class GzipSink final : public Sink {
 public:
  explicit GzipSink(Sink& next);
  GzipSink(const GzipSink&) = delete;
  ~GzipSink() override;

  Status Write(std::string_view bytes) override;
  Status Finish();

 private:
  Status Deflate(std::string_view bytes, int flush);

  Sink& next_;
  std::unique_ptr<z_stream_s> stream_;
  std::string buffer_;
};

}  // namespace profd
