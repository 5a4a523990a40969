// Crowds of threads with nothing to do, and a pair that does nothing but switch.
#include <sched.h>

#include "scene.h"

static int work[2];

STEP void await_a_job(void) {
  static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
  static pthread_cond_t job = PTHREAD_COND_INITIALIZER;
  pthread_mutex_lock(&guard);
  for (;;) pthread_cond_wait(&job, &guard);
}

static void* waiter(void* unused) {
  await_a_job();
  return unused;
}

static void* dozer(void* unused) {
  for (;;) usleep(300 * 1000);
  return unused;
}

static void* reader(void* unused) {
  char byte;
  must(read(work[0], &byte, 1) == 1, "read");
  return unused;
}

static void crowd(void* (*run)(void*), const char* count) {
  must(pipe(work) == 0, "pipe");
  // Built on a later glibc, strtol would not run in the guest.
  for (long i = (long)strtod(count, NULL); i > 0; --i) start(run, NULL);
}

static void waiters(const char* count) { crowd(waiter, count); }
static void dozers(const char* count) { crowd(dozer, count); }
static void readers(const char* count) { crowd(reader, count); }

static int there[2];
static int back[2];

static void* echo(void* unused) {
  char byte;
  while (read(there[0], &byte, 1) == 1) must(write(back[1], &byte, 1) == 1, "write");
  return unused;
}

// About that many context switches a second, on one CPU.
static void switches(const char* rate) {
  cpu_set_t one;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  must(sched_setaffinity(0, sizeof one, &one) == 0 && pipe(there) == 0 && pipe(back) == 0, "pipe");
  start(echo, NULL);
  ready();
  const double trips_per_ms = strtod(rate, NULL) / 2000;
  const double began = now_ms();
  for (long trips = 1;; ++trips) {
    char byte = 0;
    must(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1, "read");
    if (trips % 256 == 0 && (double)trips > (now_ms() - began) * trips_per_ms) usleep(4000);
  }
}

int main(int argc, char** argv) {
  const struct scene scenes[] = {
      {"waiters", waiters}, {"dozers", dozers}, {"readers", readers}, {"switches", switches}, {0}};
  return play(scenes, argc, argv);
}
