#include "daemon/base/heap_trimmer.h"

#include <malloc.h>
#include <pthread.h>

#include <chrono>

#include "lib/base/real_time.h"

namespace profd {

void HeapTrimmer::Request() {
  const std::lock_guard lock(mutex_);
  requested_ = true;
  wake_.notify_one();
}

void HeapTrimmer::Run(const std::stop_token& stop) {
  pthread_setname_np(pthread_self(), "profd-trim");
  while (true) {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, stop, std::chrono::minutes(1), [this] { return requested_; });
    if (stop.stop_requested()) return;
    requested_ = false;
    lock.unlock();
    // A trim locks each arena in turn, the recording thread's too. The priority is set each time
    // because the end of a loan from PriorityLender could undo it.
    RaiseThreadPriority();
    malloc_trim(0);
  }
}

}  // namespace profd
