#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace profd {

// The top of a thread's stack as a sample holds it, in one or two pieces, read by address.
class StackCopy {
 public:
  StackCopy(uint64_t base, std::string_view first, std::string_view rest)
      : base_(base), first_(first), rest_(rest) {}

  uint64_t base() const { return base_; }
  uint64_t size() const { return first_.size() + rest_.size(); }

  std::optional<uint64_t> Word(uint64_t address) const {
    uint64_t word = 0;
    const uint64_t at = address - base_;
    if (at >= size() || size() - at < sizeof word) return std::nullopt;
    if (at + sizeof word <= first_.size()) [[likely]] {
      std::memcpy(&word, first_.data() + at, sizeof word);
    } else if (at >= first_.size()) {
      std::memcpy(&word, rest_.data() + (at - first_.size()), sizeof word);
    } else {
      auto* bytes = reinterpret_cast<char*>(&word);
      const size_t head = first_.copy(bytes, sizeof word, at);
      rest_.copy(bytes + head, sizeof word - head);
    }
    return word;
  }

 private:
  uint64_t base_;
  std::string_view first_;
  std::string_view rest_;
};

}  // namespace profd
