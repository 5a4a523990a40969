#pragma once

#include <dirent.h>

#include <array>
#include <atomic>
#include <thread>

#include "lib/base/clock.h"
#include "lib/base/unique_fd.h"

namespace profd {

// Some locks that a real-time thread cannot avoid pass on no priority: the kernel's lock on the
// address space, and those of malloc. Nor can one ask who holds them. So while that thread is late
// and asleep, this gives each thread of the process that wants a CPU a moment at real-time
// priority. It does nothing where such priorities are not allowed.
class PriorityLender {
 public:
  PriorityLender();  // For the calling thread.
  ~PriorityLender();

  // The thread is late unless it calls this again within a few milliseconds after `time`.
  void ExpectAt(Nanos time);

 private:
  void Run();
  void LendToEach();
  char StateOf(pid_t thread);

  const pid_t watched_;
  const UniqueFd threads_;
  const UniqueFd timer_;
  std::atomic<Nanos> expected_ = kNever;
  std::atomic<bool> stopping_ = false;
  // Allocating, or touching a new page, could wait for the same locks.
  alignas(dirent64) std::array<char, 4096> listing_{};
  std::array<char, 64> text_{};
  std::thread thread_;
};

}  // namespace profd
