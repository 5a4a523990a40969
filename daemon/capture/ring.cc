#include "capture/ring.h"

#include <cstring>

namespace profd {

std::string_view Ring::Peek() {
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
    // Another CPU wrote it, and a sample's last fields lie beyond its copy of the stack.
    __builtin_prefetch(&record.back());
    __builtin_prefetch(record.data() + 64);
    __builtin_prefetch(record.data() + record.size() + 32);
    return record;
  }
  return unwrapped_.assign(record).append(data_.substr(0, header.size - record.size()));
}

}  // namespace profd
