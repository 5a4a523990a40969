// Services for the cases about `explain`. Each says "ready", and then keeps about half a CPU busy.
//   guest_service plain
//   guest_service leak         after SIGUSR1, it keeps memory for each request
//   guest_service cache FILE   each request reads from a mapping of that new file
#include <err.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

enum { kPage = 4096, kCacheBytes = 48 << 20, kSessionBytes = 512 << 10 };
static volatile sig_atomic_t leaking;
static volatile char sink;

static void start_leaking(int number) { leaking = number; }

__attribute__((noinline)) static void serve_request(void) {
  for (double end = thread_cpu_ms() + 20; thread_cpu_ms() < end;) {
    for (volatile int i = 0; i < 200000; i++) {
    }
  }
}

__attribute__((noinline)) static void remember_session(void) {
  volatile char* session =
      mmap(NULL, kSessionBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (session == MAP_FAILED) {
    err(1, "mmap");
  }
  for (int offset = 0; offset < kSessionBytes; offset += kPage) {
    session[offset] = 1;
  }
}

__attribute__((noinline)) static void look_up(const char* cache) {
  for (int i = 0; i < 200; i++) {
    sink = cache[random() % kCacheBytes];
  }
}

// The service writes the file itself, so that its own cgroup is charged for the pages.
static const char* map_new_file(const char* path) {
  static const char kBlock[kPage] = {1};
  int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0600);
  for (int offset = 0; offset < kCacheBytes; offset += kPage) {
    if (write(fd, kBlock, kPage) != kPage) {
      err(1, "%s", path);
    }
  }
  char* cache = mmap(NULL, kCacheBytes, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);
  if (cache == MAP_FAILED || fsync(fd) < 0 || madvise(cache, kCacheBytes, MADV_RANDOM) < 0) {
    err(1, "%s", path);
  }
  return cache;
}

int main(int argc, char** argv) {
  const char* cache = NULL;
  if (argc == 3 && strcmp(argv[1], "cache") == 0) {
    cache = map_new_file(argv[2]);
  } else if (argc == 2 && strcmp(argv[1], "leak") == 0) {
    signal(SIGUSR1, start_leaking);
  } else if (argc != 2 || strcmp(argv[1], "plain") != 0) {
    errx(2, "usage: see guest_service.c");
  }
  puts("ready");
  fflush(stdout);
  for (;; usleep(20000)) {
    serve_request();
    if (leaking) {
      remember_session();
    }
    if (cache != NULL) {
      look_up(cache);
    }
  }
}
