#pragma once

#include <functional>

#include "lib/recording/window.h"

namespace profd {

// Finds where a window has no passes over waiting threads, or fewer than were configured.
class WaitHoles {
 public:
  using AddHole = std::function<void(const Hole&)>;

  WaitHoles(const Window& window, AddHole add)
      : begin_(window.begin), end_(window.end), add_(std::move(add)) {}

  Status Add(const Segment& segment);

  // Sets the facts about passes, and adds remarks on why passes are missing.
  void Finish(WindowFacts& facts) const;

 private:
  void AddGap(Nanos begin, Nanos end, std::string_view why);

  Nanos begin_;
  Nanos end_;
  AddHole add_;
  std::optional<Nanos> last_pass_;
  uint64_t passes_ = 0;
  std::vector<std::string> reasons_;
};

}  // namespace profd
