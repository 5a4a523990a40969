#include "daemon/lifecycle/heap_trimmer.h"

#include <pthread.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "lib/base/real_time.h"

namespace profd {

std::jthread StartHeapTrimmer() {
  return std::jthread([](const std::stop_token& stop) {
    pthread_setname_np(pthread_self(), "profd-trim");
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any pause;
    while (!stop.stop_requested()) {
      TrimHeap();
      pause.wait_for(lock, stop, std::chrono::minutes(1), [] { return false; });
    }
  });
}

}  // namespace profd
