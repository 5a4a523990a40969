#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <string>
#include <string_view>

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
  std::string_view Peek();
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
  void Fetch(size_t distance, size_t bytes) const;

  perf_event_mmap_page* control_;
  std::string_view data_;
  uint64_t head_ = 0;
  uint64_t position_ = 0;
  uint64_t released_ = 0;
  std::string unwrapped_;
};

}  // namespace profd
