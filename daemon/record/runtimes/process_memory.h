// Another process's memory, which may change or vanish at any moment.
#pragma once

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

namespace profd {

class Memory {
 public:
  static constexpr uint64_t kPageBytes = 4096;

  virtual ~Memory() = default;

  // All of it, or nothing.
  virtual bool Read(uint64_t address, std::span<char> out) = 0;

  // Each read takes at least one. Reads fail once this is negative.
  virtual int64_t pages_left() const = 0;

  // These give 0 or an empty string for what cannot be read.
  template <typename T = uint64_t>
  T Get(uint64_t address) {
    T value{};
    return Read(address, {reinterpret_cast<char*>(&value), sizeof value}) ? value : T{};
  }
  std::string Bytes(uint64_t address, uint64_t size);
};

// A field of a structure that was read whole; 0 if it lies outside.
template <typename T = uint64_t>
T FieldAt(std::string_view bytes, uint64_t offset) {
  T value{};
  if (offset < bytes.size() && bytes.size() - offset >= sizeof value) {
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  }
  return value;
}

// A read waits if its page is on a disk or behind userfaultfd, so this is for a thread that can be
// abandoned. Unlike /proc/PID/mem, it lets go of the process's mmap lock meanwhile.
class ProcessMemory final : public Memory {
 public:
  ProcessMemory(int32_t tid, int64_t most_pages) : tid_(tid), pages_left_(most_pages) {}

  bool Read(uint64_t address, std::span<char> out) override;

  int64_t pages_left() const override { return pages_left_; }
  bool denied() const { return failure_ == EPERM; }

 private:
  int32_t tid_;
  int64_t pages_left_;
  int failure_ = 0;  // One that no other address would mend.
};

}  // namespace profd
