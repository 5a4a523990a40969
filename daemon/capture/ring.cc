#include "capture/ring.h"

#include <algorithm>
#include <cstring>

#include "base/hot_code.h"
#include "base/prefetch.h"

namespace profd {

namespace {

constexpr size_t kLine = 64;
constexpr size_t kAhead = 1024;

}  // namespace

// The records were written so long ago that they are in no cache.
PROFD_HOT void Ring::Fetch(size_t distance, size_t bytes) const {
  for (size_t at = position_ + distance; at < position_ + distance + bytes; at += kLine) {
    Prefetch(data_.data() + (at & (data_.size() - 1)));
  }
}

PROFD_HOT void Ring::FetchNext() const {
  Prefetch(&control_->data_head);
  Fetch(0, 4 * kLine);
}

PROFD_HOT void Ring::FetchPages(size_t usual_record_bytes) const {
  constexpr size_t kPage = 4096;
  constexpr size_t kMostRecords = 32;
  if (usual_record_bytes < 2 * kPage) return;
  const uint64_t end = std::min(head_, position_ + kMostRecords * usual_record_bytes);
  for (uint64_t record = position_; record < end; record += usual_record_bytes) {
    for (const uint64_t at : {record, record + kPage})
      Prefetch(data_.data() + (at & (data_.size() - 1)));
  }
}

PROFD_HOT std::string_view Ring::Peek() {
  if (position_ >= head_) return {};
  // Records are multiples of 8 bytes, so a header never wraps.
  const size_t offset = position_ & (data_.size() - 1);
  perf_event_header header;
  std::memcpy(&header, data_.data() + offset, sizeof header);
  if (header.size < sizeof header || header.size % sizeof header != 0 ||
      header.size > head_ - position_) {
    position_ = head_;  // There is no telling where the next record begins.
    return {};
  }
  const std::string_view record = data_.substr(offset, header.size);
  if (record.size() == header.size) {
    // A sample's last fields lie beyond its copy of the stack, before the next one's first fields,
    // its registers and the top of its stack.
    if (header.size < kAhead) {
      Fetch(kAhead, 4 * kLine);
    } else {
      Fetch(header.size - 2 * sizeof(uint64_t), kAhead);
    }
    return record;
  }
  return unwrapped_.assign(record).append(data_.substr(0, header.size - record.size()));
}

}  // namespace profd
