// Binary encoding. Byte strings are std::string and std::string_view throughout.
#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

namespace profd {

template <typename T>
  requires std::is_trivially_copyable_v<T>
void PutRaw(std::string& out, const T& value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

inline void PutVarint(std::string& out, uint64_t value) {
  for (; value >= 0x80; value >>= 7) out += static_cast<char>(value | 0x80);
  out += static_cast<char>(value);
}

inline uint64_t ZigZag(int64_t value) {
  return static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63);
}
inline int64_t UnZigZag(uint64_t value) { return static_cast<int64_t>(value >> 1 ^ -(value & 1)); }

inline void PutSigned(std::string& out, int64_t value) { PutVarint(out, ZigZag(value)); }

inline void PutString(std::string& out, std::string_view text) {
  PutVarint(out, text.size());
  out += text;
}

// Reads untrusted bytes. After an overrun every read gives zero, so check ok() once, at the end.
class ByteReader {
 public:
  ByteReader() = default;
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }
  void Fail() {
    ok_ = false;
    rest_ = {};
  }

  std::string_view Bytes(uint64_t count) {
    if (count > rest_.size()) {
      Fail();
      return {};
    }
    const std::string_view bytes(rest_.data(), count);
    rest_.remove_prefix(count);
    return bytes;
  }

  template <typename T>
  T Raw() {
    T value{};
    const std::string_view bytes = Bytes(sizeof value);
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), sizeof value);
    return value;
  }

  uint64_t Varint() {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      value |= static_cast<uint64_t>(byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
    Fail();
    return 0;
  }

  int64_t Signed() { return UnZigZag(Varint()); }
  std::string_view String() { return Bytes(Varint()); }

  // A varint below `limit`.
  uint32_t Index(size_t limit) {
    const uint64_t index = Varint();
    if (index < limit) return static_cast<uint32_t>(index);
    Fail();
    return 0;
  }

  // The number of items that follow, each of at least one byte; safe to reserve.
  size_t Count() { return Index(rest_.size()); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace profd
