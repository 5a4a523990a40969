#include "daemon/record/rings/ring.h"

#include <algorithm>

namespace profd {

void Ring::FetchNext() const {
  Prefetch(&control_->data_head);
  Fetch<4>(0);
}

void Ring::FetchPages(size_t usual_record_bytes) const {
  constexpr size_t kPage = 4096;
  constexpr size_t kMostRecords = 32;
  if (usual_record_bytes < 2 * kPage) return;
  const uint64_t end = std::min(head_, position_ + kMostRecords * usual_record_bytes);
  for (uint64_t record = position_; record < end; record += usual_record_bytes) {
    for (const uint64_t at : {record, record + kPage})
      Prefetch(data_.data() + (at & (data_.size() - 1)));
  }
}

std::string_view Ring::Unwrap(size_t offset, size_t size) {
  const std::string_view start = data_.substr(offset);
  return unwrapped_.assign(start).append(data_.substr(0, size - start.size()));
}

}  // namespace profd
