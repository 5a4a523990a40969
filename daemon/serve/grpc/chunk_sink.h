#pragma once

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "lib/base/sink.h"
#include "lib/base/units.h"

namespace profd {

inline constexpr size_t kChunkBytes = 256 * kKiB;

// Gathers writes of any size into the chunks of a stream.
class ChunkSink : public Sink {
 public:
  explicit ChunkSink(std::function<Status(std::string chunk)> send) : send_(std::move(send)) {}

  Status Write(std::string_view bytes) override {
    while (!bytes.empty()) {
      const size_t taken = std::min(bytes.size(), kChunkBytes - chunk_.size());
      // A file that is one small write gets no whole chunk.
      if (taken < bytes.size() || !chunk_.empty()) chunk_.reserve(kChunkBytes);
      chunk_ += bytes.substr(0, taken);
      bytes.remove_prefix(taken);
      if (chunk_.size() == kChunkBytes) PROFD_TRY(Flush());
    }
    return {};
  }

  void ExpectSize(uint64_t bytes) override { expected_bytes_ = bytes; }

  // Sends what is left. Call it at the end.
  Status Flush() { return chunk_.empty() ? Status() : send_(std::exchange(chunk_, {})); }

  uint64_t expected_bytes() const { return expected_bytes_; }

 private:
  std::function<Status(std::string chunk)> send_;
  std::string chunk_;
  uint64_t expected_bytes_ = 0;
};

}  // namespace profd
