#include "daemon/record/buffer/live_wait.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>

namespace profd {

HeldStack::HeldStack(std::span<const LiveFrame> frames) : frames_(frames.begin(), frames.end()) {
  boost::container::small_vector<const Mapping*, 16> originals;
  for (const LiveFrame& frame : frames) {
    if (frame.mapping != nullptr) originals.push_back(frame.mapping);
  }
  std::ranges::sort(originals);
  originals.erase(std::unique(originals.begin(), originals.end()), originals.end());
  mappings_.reserve(originals.size());
  for (const Mapping* original : originals) mappings_.push_back(*original);
  for (LiveFrame& frame : frames_) {
    if (frame.mapping == nullptr) continue;
    frame.mapping =
        &mappings_[std::ranges::lower_bound(originals, frame.mapping) - originals.begin()];
  }
}

bool HeldStack::Equals(std::span<const LiveFrame> frames) const {
  const auto place_of = [](const LiveFrame& frame) {
    static const Mapping kNowhere;
    const Mapping& mapping = frame.mapping != nullptr ? *frame.mapping : kNowhere;
    return std::tuple(frame.address, mapping.binary.get(), mapping.start);
  };
  return std::ranges::equal(frames_, frames, {}, place_of, place_of);
}

}  // namespace profd
