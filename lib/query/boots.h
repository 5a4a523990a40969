#pragma once

#include "lib/recording/window.h"

namespace profd {

// The facts of a window that spans reboots, on the clock of its latest boot.
class BootJoiner {
 public:
  // Oldest first.
  void Add(const Window& window, WindowFacts facts);

  const Window& window() const { return window_; }  // Without segments.
  const WindowFacts& facts() const { return facts_; }

 private:
  Window window_;
  WindowFacts facts_;
  bool empty_ = true;
};

}  // namespace profd
