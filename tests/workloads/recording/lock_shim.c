// Preloaded into profd. An ordinary thread that takes a mutex which the recording thread uses too
// gives up its CPU at once, as if preempted there. Whatever could make the recording thread wait
// for such a thread is reported on stderr, in a line with "inversion".
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum { kMostShared = 256, kGlibcInheritsPriority = 32 };

static _Atomic(pthread_mutex_t*) shared[kMostShared];
static atomic_int shared_count;
static atomic_flag reported = ATOMIC_FLAG_INIT;

static int in_recording_thread(void) {
  char name[16] = "";
  prctl(PR_GET_NAME, name);
  return strcmp(name, "profd-record") == 0;
}

static int is_shared(const pthread_mutex_t* mutex) {
  for (int i = 0; i < shared_count; ++i) {
    if (shared[i] == mutex) return 1;
  }
  return 0;
}

static void report(const char* what) {
  if (!atomic_flag_test_and_set(&reported)) dprintf(2, "inversion: %s\n", what);
}

int pthread_mutex_lock(pthread_mutex_t* mutex) {
  static _Atomic(int (*)(pthread_mutex_t*)) real;
  if (real == NULL) real = dlsym(RTLD_NEXT, "pthread_mutex_lock");
  const int result = real(mutex);
  if (in_recording_thread()) {
    if (!is_shared(mutex) && shared_count < kMostShared) {
      shared[shared_count] = mutex;
      if (shared_count++ == 0) dprintf(2, "the lock shim is at work\n");
    }
  } else if (is_shared(mutex)) {
    if ((mutex->__data.__kind & kGlibcInheritsPriority) == 0) report("a plain mutex is shared");
    sched_yield();
  }
  return result;
}

int malloc_trim(size_t pad) {
  const int policy = sched_getscheduler(0) & ~SCHED_RESET_ON_FORK;
  if (policy != SCHED_FIFO && getpriority(PRIO_PROCESS, gettid()) > -20) {
    report("an ordinary thread locks every arena");
  }
  int (*real)(size_t) = dlsym(RTLD_NEXT, "malloc_trim");
  return real(pad);
}
