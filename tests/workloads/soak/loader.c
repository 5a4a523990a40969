// loader LEDGER DIRECTORY KINDS TURNS: for ever loads one of the witness libraries 1 to KINDS, runs
// it, and unloads an earlier one, whose address the next then takes.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "ledger.h"

enum { kLoaded = 8, kPauseMicroseconds = 10000 };

int main(int argc, char** argv) {
  if (argc != 5) errx(2, "usage: see loader.c");
  const int ledger = open_ledger(argv[1]);
  const long kinds = strtol(argv[3], NULL, 10);
  const long turns = strtol(argv[4], NULL, 10);
  void* loaded[kLoaded] = {0};
  for (;; usleep(kPauseMicroseconds)) {
    struct entry entry = {.pid = getpid(), .witnesses = {(int32_t)(1 + random() % kinds)}};
    char path[512];
    snprintf(path, sizeof path, "%s/w%06d", argv[2], entry.witnesses[0]);
    void** library = &loaded[random() % kLoaded];
    if (*library != NULL) dlclose(*library);
    *library = dlopen(path, RTLD_NOW);
    if (*library == NULL) errx(1, "%s", dlerror());
    void (*work)(long) = (void (*)(long))dlsym(*library, "work");

    entry.begin = nanoseconds(CLOCK_MONOTONIC);
    const int64_t used = nanoseconds(CLOCK_THREAD_CPUTIME_ID);
    work(turns);
    entry.cpu_time = nanoseconds(CLOCK_THREAD_CPUTIME_ID) - used;
    entry.end = nanoseconds(CLOCK_MONOTONIC);
    append(ledger, &entry, 1);
  }
}
