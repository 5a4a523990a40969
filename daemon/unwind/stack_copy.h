#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace profd {

// The top of a thread's stack as a sample holds it, read by address.
class StackCopy {
 public:
  StackCopy(uint64_t base, std::string_view bytes) : base_(base), bytes_(bytes) {}

  uint64_t base() const { return base_; }

  std::optional<uint64_t> Word(uint64_t address) const {
    uint64_t word = 0;
    const uint64_t at = address - base_;
    if (at >= bytes_.size() || bytes_.size() - at < sizeof word) return std::nullopt;
    std::memcpy(&word, bytes_.data() + at, sizeof word);
    return word;
  }

 private:
  uint64_t base_;
  std::string_view bytes_;
};

}  // namespace profd
