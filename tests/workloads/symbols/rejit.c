// rejit map|dump: a JIT that gives one address to two functions in turn, "first" and "second". The
// thread has the name of the one that it runs. After each it prints "ran NAME" and awaits SIGUSR1.
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "burn.h"
#include "symbols/count_down.h"

enum { kMilliseconds = 500, kNameBytes = 8 };

struct Load {
  uint32_t kind, bytes;
  uint64_t time;
  uint32_t pid, tid;
  uint64_t vma, address, size, index;
  char name[kNameBytes];
};

static bool announce(int file, bool as_dump, const char* code, const char* name) {
  const uint64_t address = (uint64_t)code;
  if (!as_dump) return dprintf(file, "%lx %zx %s\n", address, sizeof kCountDown, name) > 0;
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  struct Load load = {.bytes = sizeof load + sizeof kCountDown,
                      .time = now.tv_sec * 1000000000ULL + now.tv_nsec,
                      .vma = address,
                      .address = address,
                      .size = sizeof kCountDown};
  snprintf(load.name, sizeof load.name, "%s", name);
  return write(file, &load, sizeof load) > 0 && write(file, code, sizeof kCountDown) > 0;
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  sigset_t go_on;
  sigemptyset(&go_on);
  sigaddset(&go_on, SIGUSR1);
  sigprocmask(SIG_BLOCK, &go_on, NULL);

  const bool as_dump = strcmp(argv[1], "dump") == 0;
  char path[64];
  snprintf(path, sizeof path, as_dump ? "jit-%d.dump" : "/tmp/perf-%d.map", getpid());
  const int file = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
  const uint32_t header[] = {0x4a695444, 1, 40, 0, 0, getpid(), 0, 0, 0, 0};
  if (as_dump && (write(file, header, sizeof header) < 0 ||
                  mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0) == MAP_FAILED)) {
    return 1;
  }
  char* code = mmap(NULL, sizeof kCountDown, PROT_READ | PROT_WRITE | PROT_EXEC,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kCountDown, sizeof kCountDown);
  __builtin___clear_cache(code, code + sizeof kCountDown);

  const char* names[] = {"first", "second"};
  for (int i = 0; i < 2; ++i) {
    if (!announce(file, as_dump, code, names[i])) return 1;
    prctl(PR_SET_NAME, names[i]);
    for (double end = thread_cpu_ms() + kMilliseconds; thread_cpu_ms() < end;) {
      ((void (*)(long))code)(1000000);
    }
    printf("ran %s\n", names[i]);
    fflush(stdout);
    sigwaitinfo(&go_on, NULL);
  }
  return unlink(path);
}
