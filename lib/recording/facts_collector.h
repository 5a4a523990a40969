#pragma once

#include <memory>
#include <optional>

#include "lib/recording/window.h"

namespace profd {

// Gathers a window's facts from its segments, in bounded memory.
class FactsCollector {
 public:
  explicit FactsCollector(const Window& window, const Filter& filter = {});
  ~FactsCollector();

  // For each of the window's segments in order, with what LoadSegment gave.
  Status Add(const SegmentRef& ref, const std::optional<Segment>& segment);
  // After Add, for the parts of its blocks that refer to the dictionary's entries.
  Status AddParts(const Segment& segment, const Dictionary& dictionary);
  static bool HasParts(const Segment& segment);
  Result<WindowFacts> Finish();

 private:
  struct Series;

  WindowFacts facts_;
  Nanos covered_;
  Nanos end_;
  Filter filter_;
  std::unique_ptr<Series> series_;
};

}  // namespace profd
