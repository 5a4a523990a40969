// What lets one real-time thread share a process with ordinary ones. On an overloaded host those
// can go a second without a CPU, and the real-time thread must never have to wait that out.
#pragma once

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <mutex>

#include "lib/base/clock.h"

namespace profd {

inline constexpr int kRealTimePriority = 1;  // The lowest.

// Gives the calling thread kRealTimePriority, or else the best nice value, where that is allowed.
// Threads that it starts are ordinary.
void RaiseThreadPriority();

// Its holder runs at the priority of whoever waits for it.
class InheritingMutex {
 public:
  InheritingMutex();
  InheritingMutex(const InheritingMutex&) = delete;
  ~InheritingMutex() { pthread_mutex_destroy(&mutex_); }

  void lock() { pthread_mutex_lock(&mutex_); }
  void unlock() { pthread_mutex_unlock(&mutex_); }

 private:
  pthread_mutex_t mutex_;
};

// A condition variable whose Notify never waits. The standard ones have a plain lock inside.
class Condition {
 public:
  void NotifyOne() { Notify(1); }
  void NotifyAll() { Notify(INT32_MAX); }

  // Returns whether `ready` holds, which it may not at the deadline.
  template <typename Ready>
  bool WaitUntil(std::unique_lock<InheritingMutex>& lock, Nanos deadline, Ready ready) {
    while (!ready()) {
      if (MonotonicNow() >= deadline) return false;
      Sleep(lock, deadline);
    }
    return true;
  }

 private:
  void Notify(int waiters);
  void Sleep(std::unique_lock<InheritingMutex>& lock, Nanos deadline);

  std::atomic<uint32_t> notices_ = 0;
};

}  // namespace profd
