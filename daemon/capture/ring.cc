#include "capture/ring.h"

#include <cstring>

#include "base/prefetch.h"

namespace profd {

// Another CPU wrote these lines, and so long ago that they are in no cache of this one.
void Ring::FetchAhead(size_t record_bytes) const {
  constexpr size_t kLine = 64;
  constexpr size_t kAhead = 1024;
  const auto fetch = [&](size_t from, size_t lines) {
#pragma GCC unroll 4
    for (size_t i = 0; i < lines; ++i) {
      Prefetch(data_.data() + ((position_ + from + i * kLine) & (data_.size() - 1)));
    }
  };
  if (record_bytes < kAhead) return fetch(kAhead, 4);
  // A sample with a copy of the stack. Its last fields lie beyond that, before the next sample's
  // first fields, its registers and the top of its stack.
  fetch(record_bytes - 16, 16);
}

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
    FetchAhead(header.size);
    return record;
  }
  return unwrapped_.assign(record).append(data_.substr(0, header.size - record.size()));
}

}  // namespace profd
