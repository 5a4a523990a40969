#pragma once

#include "lib/base/bytes.h"

namespace profd {

// Reads HotSpot's compressed numbers: up to five bytes, of which only the last is a low one.
class HotSpotNumbers {
 public:
  // From Java 20 on, no byte is 0.
  HotSpotNumbers(std::string_view bytes, int version) : in_(bytes), least_(version >= 20 ? 1 : 0) {}

  bool ok() const { return in_.ok(); }
  uint8_t Byte() { return in_.Raw<uint8_t>(); }

  uint32_t Unsigned() {
    constexpr uint8_t kFirstHigh = 192;
    uint32_t sum = 0;
    for (int shift = 0; shift <= 24; shift += 6) {
      const uint8_t byte = Byte();
      sum += (byte - least_) << shift;
      if (byte < kFirstHigh) break;
    }
    return sum;
  }

  int32_t Signed() { return static_cast<int32_t>(UnZigZag(Unsigned())); }

 private:
  ByteReader in_;
  uint32_t least_;
};

}  // namespace profd
