#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/result.h"

namespace profd {

// Where an output's bytes go, in order. An error from it ends the export.
class Sink {
 public:
  virtual ~Sink() = default;

  // May block, which is how a slow reader slows the producer.
  virtual Status Write(std::string_view bytes) = 0;

  // Called before the first Write by producers that know their size.
  virtual void ExpectSize(uint64_t /*bytes*/) {}
};

class StringSink final : public Sink {
 public:
  Status Write(std::string_view bytes) override {
    bytes_ += bytes;
    return {};
  }
  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

}  // namespace profd
