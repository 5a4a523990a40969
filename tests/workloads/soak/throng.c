// throng THREADS: each thread is named "t" and its tid. It says "ready" when all are. At SIGUSR1
// every hundredth works for a moment, and all end.
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"

DEFINE_BURNER(hot_throng)

static pthread_barrier_t named;
static pthread_barrier_t released;

static void* live(void* works) {
  char name[16];
  snprintf(name, sizeof name, "t%d", gettid());
  prctl(PR_SET_NAME, name);
  pthread_barrier_wait(&named);
  pthread_barrier_wait(&released);
  if (works != NULL) hot_throng(10);
  return NULL;
}

int main(int argc, char** argv) {
  if (argc != 2) errx(2, "usage: throng THREADS");
  const long count = strtol(argv[1], NULL, 10);
  sigset_t go;
  sigemptyset(&go);
  sigaddset(&go, SIGUSR1);
  sigprocmask(SIG_BLOCK, &go, NULL);
  pthread_barrier_init(&named, NULL, count + 1);
  pthread_barrier_init(&released, NULL, count + 1);
  pthread_attr_t small;
  pthread_attr_init(&small);
  pthread_attr_setstacksize(&small, 65536);
  pthread_attr_setguardsize(&small, 0);
  for (long i = 0; i < count; ++i) {
    pthread_t thread;
    if (pthread_create(&thread, &small, live, i % 100 == 0 ? &named : NULL) != 0) {
      errx(1, "cannot start thread %ld", i);
    }
  }
  pthread_barrier_wait(&named);
  dprintf(1, "ready\n");
  while (sigwaitinfo(&go, NULL) < 0) {
  }
  pthread_barrier_wait(&released);
  pthread_exit(NULL);
}
