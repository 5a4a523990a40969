#pragma once

#include <array>
#include <span>
#include <vector>

#include "daemon/record/buffer/rolling_buffer.h"
#include "daemon/record/rings/record.h"

namespace profd {

// A short way into the buffer for samples with frame pointers. At a high frequency most are of a
// thread, and in mappings, that were sampled a moment ago. What the process model and the encoder
// made of those is kept here in one place, where the long way follows a dozen pointers a frame.
class FamiliarThreads {
 public:
  explicit FamiliarThreads(RollingBuffer& buffer) : buffer_(buffer) {}

  // Adds the sample to the buffer, unless anything in it is unfamiliar.
  bool Store(const RawSample& sample);

  // Call when the long way has just added the sample with these frames, and would add another such
  // with nothing more to do. `kernel` is the kernel's own code.
  void Learn(const RawSample& sample, std::span<const LiveFrame> frames, const AddressSpace& space,
             const Mapping& kernel);

  // Call whenever the model may have changed.
  void Forget() { ++epoch_; }

 private:
  static constexpr size_t kThreads = 256;
  static constexpr size_t kRanges = 12;
  static constexpr size_t kHints = 64;
  static constexpr uint32_t kUnmapped = UINT32_MAX;

  struct Range {
    uint64_t start = 0;
    uint64_t size = 0;
    uint64_t bias = 0;
    uint32_t module = kUnmapped;

    bool Holds(uint64_t address) const { return address - start < size; }
  };
  struct Entry {
    uint64_t stamp = 0;
    uint64_t cgroup_id = 0;
    int32_t pid = 0;
    int32_t tid = 0;
    uint32_t thread = 0;
    uint32_t ranges_learned = 0;
    Range kernel;
    std::array<Range, kRanges> ranges;
    // By the middle bits of an address, the range that last held one like it.
    std::array<uint8_t, kHints> hints{};

    const Range* Find(uint64_t address);
    const Range* Search(uint64_t address) const;
    void Add(const Range& range);
  };

  uint64_t stamp() const { return epoch_ + buffer_.generation(); }
  Entry& PlaceOf(const RawSample& sample) {
    return entries_[static_cast<uint32_t>(sample.tid) % kThreads];
  }
  bool Describes(const Entry& entry, const RawSample& sample) const;

  RollingBuffer& buffer_;
  uint64_t epoch_ = 1;
  SegmentWriter* writer_ = nullptr;  // That of every current entry.
  Nanos unsealed_from_ = 0;
  std::vector<Entry> entries_{kThreads};
};

}  // namespace profd
