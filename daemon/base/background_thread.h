#pragma once

#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

namespace profd {

// Names the calling thread, and makes it and the processes that it starts yield to the host's work.
inline void BecomeBackgroundThread(const char* name) {
  pthread_setname_np(pthread_self(), name);
  setpriority(PRIO_PROCESS, gettid(), 5);
}

}  // namespace profd
