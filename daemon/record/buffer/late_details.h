#pragma once

#include <memory>
#include <vector>

#include "daemon/record/process/process.h"
#include "lib/recording/segment_writer.h"

namespace profd {

// The entries of a segment's processes that were stored before all their details were known.
class LateDetails {
 public:
  // For a new entry.
  void Watch(StoredProcess stored, const std::shared_ptr<const Process>& live);

  // Adds what has become known.
  void Complete(SegmentWriter& writer, Nanos now);

  size_t bytes() const { return watched_.capacity() * sizeof(Watched); }

 private:
  struct Watched {
    StoredProcess stored;
    std::shared_ptr<const Traits> traits;
    std::weak_ptr<const Process> live;
    int known_parts = 0;
    Nanos given_up = kNever;
  };

  std::vector<Watched> watched_;
};

}  // namespace profd
