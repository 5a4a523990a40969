#pragma once

#include <deque>
#include <functional>
#include <thread>

#include "lib/base/real_time.h"

namespace profd {

// Runs the recording thread's calls into the rest of the daemon, in order, on an ordinary thread.
// They may then take any lock. Thread-safe.
class Relay {
 public:
  Relay();
  ~Relay();  // Runs what is left.

  void Post(std::function<void()> call);
  // For calls that anyone can cause any number of. It drops them while very many wait.
  void Offer(std::function<void()> call);

  // Whether all that was posted before this has run by the deadline.
  bool Drain(Nanos deadline);

 private:
  void Run();

  InheritingMutex mutex_;
  Condition posted_;
  Condition ran_;
  std::deque<std::function<void()>> calls_;
  uint64_t posted_count_ = 0;
  uint64_t ran_count_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace profd
