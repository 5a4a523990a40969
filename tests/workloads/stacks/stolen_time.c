// stolen_time SECONDS: reads the clock in a loop, and prints the microseconds a second that
// interrupts took from it. Its stack is deep, so that a sample copies as much as it ever does.
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

enum { kShortestGap = 500, kLongestGap = 300000 };  // Longer ones are a hypervisor's.

static long now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000L + time.tv_nsec;
}

static long preemptions(void) {
  struct rusage usage;
  getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nivcsw;
}

// Python calls this too, in a library, to measure what its frames add.
double stolen_time(double seconds) {
  char depth[1 << 16];
  memset(depth, 1, sizeof depth);
  __asm__ volatile("" : : "r"(depth) : "memory");

  const double wanted = seconds * 1e9;
  long watched = 0;
  long stolen = 0;
  for (long seen = preemptions(), last = now(); (double)watched < wanted;) {
    const long gap = now() - last;
    if (gap < kShortestGap) {
      watched += gap;
      last += gap;
      continue;
    }
    // Time given to another process is that process's cost.
    const long count = preemptions();
    if (count == seen && gap < kLongestGap) {
      stolen += gap;
      watched += gap;
    }
    seen = count;
    last = now();
  }
  return 1e6 * (double)stolen / (double)watched;
}

int main(int argc, char** argv) {
  printf("%.1f\n", stolen_time(argc > 1 ? strtod(argv[1], NULL) : 1));
  return 0;
}
