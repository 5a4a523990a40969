#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "lib/base/prefetch.h"

namespace profd {

// The reading end of a perf ring buffer, over memory that someone else owns.
class Ring {
 public:
  // The size of `data` is a power of two.
  Ring(perf_event_mmap_page* control, std::string_view data) : control_(control), data_(data) {}

  // Starts on the cache misses of a Refresh and a Peek.
  void FetchNext() const;

  // The same for the address translations of all unread records, if each takes pages.
  void FetchPages(size_t usual_record_bytes) const;

  // Takes note of what has been written so far.
  void Refresh() { head_ = __atomic_load_n(&control_->data_head, __ATOMIC_ACQUIRE); }

  // The next whole record, valid until Skip. Empty if there is none.
  [[gnu::always_inline]] std::string_view Peek() {
    if (position_ >= head_) return {};
    // Records are multiples of 8 bytes, so a header never wraps.
    const size_t offset = position_ & (data_.size() - 1);
    perf_event_header header;
    std::memcpy(&header, data_.data() + offset, sizeof header);
    const size_t size = header.size;
    if (size < sizeof header || size % sizeof header != 0 || size > head_ - position_)
        [[unlikely]] {
      position_ = head_;  // There is no telling where the next record begins.
      return {};
    }
    if (size > data_.size() - offset) [[unlikely]]
      return Unwrap(offset, size);
    if (size < kAhead) {
      Fetch<3>(kAhead);
    } else {
      // A sample's last fields lie beyond its copy of the stack, before the next one's first
      // fields, its registers and the top of its stack.
      Fetch<kAhead / kLine>(size - 2 * sizeof(uint64_t));
    }
    return {data_.data() + offset, size};
  }
  void Skip(size_t bytes) { position_ += bytes; }

  // Gives the skipped records' space back to the kernel.
  void Release() {
    __atomic_store_n(&control_->data_tail, position_, __ATOMIC_RELEASE);
    released_ = position_;
  }

  size_t size() const { return data_.size(); }
  uint64_t head() const { return head_; }
  uint64_t position() const { return position_; }
  uint64_t released() const { return released_; }

 private:
  static constexpr size_t kLine = 64;
  static constexpr size_t kAhead = 1024;

  // The records were written so long ago that they are in no cache.
  template <size_t kLines>
  [[gnu::always_inline]] void Fetch(size_t distance) const {
#pragma GCC unroll 4
    for (size_t line = 0; line < kLines; ++line) {
      Prefetch(data_.data() + ((position_ + distance + line * kLine) & (data_.size() - 1)));
    }
  }
  std::string_view Unwrap(size_t offset, size_t size);

  perf_event_mmap_page* control_;
  std::string_view data_;
  uint64_t head_ = 0;
  uint64_t position_ = 0;
  uint64_t released_ = 0;
  std::string unwrapped_;
};

}  // namespace profd
