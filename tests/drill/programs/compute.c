// compute serve|shift|crash|hog|noise: programs that need only the CPU.
#include <signal.h>
#include <string.h>

#include "load.h"

static const char* mode;
static char table[16 << 20];

static bool is(const char* name) { return strcmp(mode, name) == 0; }

NAMED void rank_results(void) { work(3000); }

// It goes by time, so that the incident has one size whatever the speed of memory.
NAMED void insert_sorted(size_t size, long us) {
  for (long end = cpu_us() + us; cpu_us() < end; table[0]++) memmove(table + 64, table, size - 64);
}

NAMED void* serve(void* unused) {
  for (;; rest(25000)) {
    rank_results();
    const bool grown = is("shift") && in_incident();
    insert_sorted(grown ? sizeof table : 4096, grown ? 30000 : 5);
    if (is("crash") && in_incident()) {
      raise(SIGSEGV);
    }
  }
  return unused;
}

NAMED void* encode_frames(void* unused) {
  for (;;) {
    work(100000);
  }
  return unused;
}

NAMED void aggregate(long us) { work(us); }

int main(int argc, char** argv) {
  mode = argv[argc - 1];
  srandom(getpid());
  while (is("noise")) {
    long us = 1000 + (random() % 4000);
    for (long left = 20 + (random() % 100); left > 0; left--) {
      aggregate(us);
      rest(12000);
    }
  }
  if (is("shift")) {
    memset(table, 1, sizeof table);
    serve(NULL);
  }
  start_threads(is("hog") ? 6 : 3, is("hog") ? encode_frames : serve);
  pause();
  return 0;
}
