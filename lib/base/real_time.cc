#include "lib/base/real_time.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace profd {

void RaiseThreadPriority() {
  const sched_param priority{.sched_priority = kRealTimePriority};
  if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &priority) != 0) {
    setpriority(PRIO_PROCESS, gettid(), -20);
  }
}

InheritingMutex::InheritingMutex() {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  // A kernel may be built without such futexes.
  if (pthread_mutex_init(&mutex_, &attributes) != 0) pthread_mutex_init(&mutex_, nullptr);
  pthread_mutexattr_destroy(&attributes);
}

void Condition::Notify(int waiters) {
  ++notices_;
  syscall(SYS_futex, &notices_, FUTEX_WAKE_PRIVATE, waiters);
}

void Condition::Sleep(std::unique_lock<InheritingMutex>& lock, Nanos deadline) {
  const uint32_t seen = notices_;
  const timespec until = ToTimespec(deadline);
  lock.unlock();
  syscall(SYS_futex, &notices_, FUTEX_WAIT_BITSET_PRIVATE, seen,
          deadline == kNever ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY);
  lock.lock();
}

}  // namespace profd
