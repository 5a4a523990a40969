#pragma once

#include <array>

#include "daemon/record/waits/wait_source.h"

namespace profd {

// Tells from one thread's recent waits whether it is at rest: it uses next to no CPU, and does not
// go back and forth between places as a thread with work does.
class WaitHabits {
 public:
  // For each new wait of the thread, in order. `place` stands for its stack.
  bool IsResting(const RawWait& wait, uint32_t place);

  // Before its first wait, for a thread that is unlikely to be at rest.
  void Doubt();
  bool has_waited() const { return time_ != 0; }

 private:
  std::array<uint32_t, 3> places_{};  // The latest first, each once.
  Nanos time_ = 0;
  Nanos cpu_time_ = 0;
  uint8_t doubts_ = 0;  // How many more calm waits it takes.
};

// The same for two waits of a thread in one system call at one depth of its stack.
uint32_t PlaceOf(const RawWait& wait);

}  // namespace profd
