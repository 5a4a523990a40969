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

  // What the copy has of the addresses from `start` up to `end`.
  std::string_view Between(uint64_t start, uint64_t end) const {
    if (start - base_ >= bytes_.size() || end <= start) return {};
    return bytes_.substr(start - base_, end - start);
  }

 private:
  uint64_t base_;
  std::string_view bytes_;
};

}  // namespace profd
