#pragma once

#include <string>
#include <utility>

#include "lib/base/sink.h"

namespace profd {

// Holds an answer whole, so that an error can take its place.
class BoundedSink final : public Sink {
 public:
  BoundedSink(std::string& bytes, size_t most, Error too_large)
      : bytes_(bytes), most_(most), too_large_(std::move(too_large)) {}

  Status Write(std::string_view bytes) override {
    if (bytes_.size() + bytes.size() > most_) return too_large_;
    bytes_ += bytes;
    return {};
  }

 private:
  std::string& bytes_;
  size_t most_;
  Error too_large_;
};

}  // namespace profd
