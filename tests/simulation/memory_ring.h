#pragma once

#include <string>

#include "daemon/record/rings/record_stream.h"
#include "simulation/kernel_records.h"

namespace profd::test {

// The kernel's end of a ring, in plain memory, with the stream that reads it.
class MemoryRing {
 public:
  MemoryRing(size_t bytes, RecordStream::Options options, bool counts_loss = true)
      : data_(bytes, '\0'), stream_(Ring(&control_, data_), WithCounter(options, counts_loss)) {}
  MemoryRing(const MemoryRing&) = delete;

  // Drops the record if it does not fit, and says so before the next one that does.
  void Write(std::string_view record) {
    const std::string notice = unreported_ > 0 ? EncodeLost(unreported_) : "";
    uint64_t head = control_.data_head;
    const uint64_t tail = __atomic_load_n(&control_.data_tail, __ATOMIC_ACQUIRE);
    if (head - tail + notice.size() + record.size() >= data_.size()) {
      ++unreported_;
      __atomic_add_fetch(&lost_, 1, __ATOMIC_RELAXED);
      return;
    }
    unreported_ = 0;
    for (const std::string_view bytes : {std::string_view(notice), record}) {
      const size_t offset = head % data_.size();
      const size_t before_wrap = bytes.copy(data_.data() + offset, data_.size() - offset);
      bytes.copy(data_.data(), bytes.size(), before_wrap);
      head += bytes.size();
    }
    __atomic_store_n(&control_.data_head, head, __ATOMIC_RELEASE);
  }

  RecordStream* stream() { return &stream_; }
  uint64_t lost() const { return __atomic_load_n(&lost_, __ATOMIC_RELAXED); }

 private:
  RecordStream::Options WithCounter(RecordStream::Options options, bool counts_loss) {
    if (counts_loss) options.count_lost = [this] { return lost(); };
    return options;
  }

  perf_event_mmap_page control_{};
  std::string data_;
  uint64_t lost_ = 0;
  uint64_t unreported_ = 0;
  RecordStream stream_;
};

}  // namespace profd::test
