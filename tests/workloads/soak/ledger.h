// What a workload really ran, for tests/soak/ledger.py to judge snapshots by.
#pragma once

#include <err.h>
#include <fcntl.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>

struct entry {
  int64_t begin;  // On the monotonic clock. It never goes back within a ledger.
  int64_t end;
  int64_t cpu_time;
  int64_t pid;
  int32_t witnesses[2];  // The numbers of those that it ran, or 0.
};

static inline int64_t nanoseconds(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int open_ledger(const char* path) {
  const int ledger = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (ledger < 0) err(1, "%s", path);
  return ledger;
}

static inline void append(int ledger, const struct entry* entries, size_t count) {
  const size_t bytes = count * sizeof *entries;
  if (write(ledger, entries, bytes) != (ssize_t)bytes) err(1, "cannot write the ledger");
}
