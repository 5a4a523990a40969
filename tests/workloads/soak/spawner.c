// spawner LEDGER DIRECTORY FIRST KINDS COUNT TURNS: starts COUNT processes, which run the KINDS
// witnesses from number FIRST on. Of every eight, one execs twice and one not at all.
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "ledger.h"

// Many at once, since on a busy machine each waits far longer than it runs.
enum { kAtOnce = 64, kTwice = 3, kNever = 7 };

static void start(struct entry* entry, const char* directory, char* turns) {
  char paths[2][512];
  char* argv[5] = {0};
  for (size_t i = 0; i < 2 && entry->witnesses[i] != 0; ++i) {
    snprintf(paths[i], sizeof paths[i], "%s/w%06d", directory, entry->witnesses[i]);
    argv[2 * i] = paths[i];
    argv[2 * i + 1] = turns;
  }
  entry->begin = nanoseconds(CLOCK_MONOTONIC);
  entry->pid = fork();
  if (entry->pid < 0) err(1, "fork");
  if (entry->pid == 0) _exit(argv[0] != NULL && execve(argv[0], argv, argv + 4) != 0);
}

static void finish(struct entry* entry) {
  // The pid is its own until it is reaped.
  siginfo_t info;
  waitid(P_PID, (id_t)entry->pid, &info, WEXITED | WNOWAIT);
  entry->end = nanoseconds(CLOCK_MONOTONIC);
  int status = -1;
  struct rusage used = {0};
  wait4((pid_t)entry->pid, &status, 0, &used);
  if (status != 0) errx(1, "witness %d ended with %#x", entry->witnesses[0], status);
  entry->cpu_time = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000000 +
                    (used.ru_utime.tv_usec + used.ru_stime.tv_usec) * 1000;
}

int main(int argc, char** argv) {
  if (argc != 7) errx(2, "usage: see spawner.c");
  const int ledger = open_ledger(argv[1]);
  const long first = strtol(argv[3], NULL, 10);
  const long kinds = strtol(argv[4], NULL, 10);
  srandom(getpid());
  for (long left = strtol(argv[5], NULL, 10); left > 0; left -= kAtOnce) {
    const long count = left < kAtOnce ? left : kAtOnce;
    struct entry entries[kAtOnce] = {0};
    for (long i = 0; i < count; ++i) {
      if (i % 8 != kNever) entries[i].witnesses[0] = (int32_t)(first + random() % kinds);
      if (i % 8 == kTwice) entries[i].witnesses[1] = (int32_t)(first + random() % kinds);
      start(&entries[i], argv[2], argv[6]);
    }
    for (long i = 0; i < count; ++i) finish(&entries[i]);
    append(ledger, entries, count);
  }
  return 0;
}
