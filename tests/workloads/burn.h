#pragma once

#include <time.h>

static inline double thread_cpu_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

// Defines a function that uses `ms` of CPU time, however busy the machine is.
#define DEFINE_BURNER(name)                                           \
  __attribute__((noinline)) void name(double ms) {                    \
    for (double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;) { \
      for (volatile int i = 0; i < 50000; i = i + 1) {                \
      }                                                               \
    }                                                                 \
  }
