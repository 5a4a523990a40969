#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// The drill expects these names in stacks.
#define NAMED __attribute__((noipa)) static

static inline bool in_incident(void) { return access("incident", F_OK) == 0; }

static inline long cpu_us(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (now.tv_sec * 1000000) + (now.tv_nsec / 1000);
}

// Inlined, so that the time is the caller's own.
__attribute__((always_inline)) static inline void work(long us) {
  for (long end = cpu_us() + us; cpu_us() < end;) {
    for (volatile int i = 0; i < 20000; i++) {
    }
  }
}

static inline void rest(long mean_us) { usleep(random() % (2 * mean_us)); }

static inline void start_threads(long count, void* (*body)(void*)) {
  for (long i = 0; i < count; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, body, NULL);
  }
}
