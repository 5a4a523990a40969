// Preloaded into profd. Once, the recording thread waits for an ordinary thread that gets nowhere
// until it has real-time priority, like one that holds a lock on an overloaded host.
#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>

static void* await_priority(void* unused) {
  while ((sched_getscheduler(0) & ~SCHED_RESET_ON_FORK) != SCHED_FIFO) continue;
  return unused;
}

int epoll_wait(int fd, struct epoll_event* events, int count, int timeout) {
  static _Thread_local int calls;
  char name[16] = "";
  prctl(PR_GET_NAME, name);
  pthread_t holder;
  if (strcmp(name, "profd-record") == 0 && ++calls == 10 &&
      pthread_create(&holder, NULL, await_priority, NULL) == 0) {
    pthread_join(holder, NULL);
    dprintf(2, "the stall is over\n");
  }
  int (*real)(int, struct epoll_event*, int, int) = dlsym(RTLD_NEXT, "epoll_wait");
  return real(fd, events, count, timeout);
}
