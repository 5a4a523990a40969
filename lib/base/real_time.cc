#include "lib/base/real_time.h"

#include <linux/futex.h>
#include <malloc.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace profd {
namespace {

void Raise(int flags) {
  const sched_param lowest_real_time{.sched_priority = 1};
  if (sched_setscheduler(0, SCHED_FIFO | flags, &lowest_real_time) != 0) {
    setpriority(PRIO_PROCESS, gettid(), -20);
  }
}

}  // namespace

void RaiseThreadPriority() { Raise(SCHED_RESET_ON_FORK); }

void TrimHeap() {
  const int policy = sched_getscheduler(0);
  const int nice = getpriority(PRIO_PROCESS, gettid());
  sched_param parameters{};
  sched_getparam(0, &parameters);
  Raise(policy & SCHED_RESET_ON_FORK);
  malloc_trim(0);
  sched_setscheduler(0, policy, &parameters);
  setpriority(PRIO_PROCESS, gettid(), nice);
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
  const timespec until{deadline / kSecond, deadline % kSecond};
  lock.unlock();
  syscall(SYS_futex, &notices_, FUTEX_WAIT_BITSET_PRIVATE, seen,
          deadline == kNever ? nullptr : &until, nullptr, FUTEX_BITSET_MATCH_ANY);
  lock.lock();
}

}  // namespace profd
