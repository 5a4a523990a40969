#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

namespace profd {

// Returns the memory that has been freed, and that glibc would keep: every minute, and on request.
// That waits for each thread that is inside malloc, which can take long when memory is short, so it
// has a thread of its own.
class HeapTrimmer {
 public:
  void Request();  // Does not wait for the trim.

 private:
  void Run(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any wake_;
  bool requested_ = false;
  std::jthread thread_{[this](const std::stop_token& stop) { Run(stop); }};
};

}  // namespace profd
