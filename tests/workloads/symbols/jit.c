// jit NAME MILLISECONDS [OPTION]...: runs generated code, named NAME in its perf map.
//   memfd    the code is in a memfd rather than in anonymous memory
//   late     the map is written only on the way out, as a JVM can
//   no-map   no map is written
//   stall    /tmp is a mount that never answers
//   nobody   it runs as user 65534
//   wait     it prints "ran" and waits for SIGUSR1 before it ends
// It begins by printing "code at ADDRESS".
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <unistd.h>

#include "burn.h"
#include "symbols/count_down.h"

enum { kPage = 65536, kNobody = 65534 };

static void require(bool condition, const char* what) {
  if (condition) return;
  perror(what);
  exit(1);
}

static bool has_option(char** argv, const char* option) {
  for (argv += 3; *argv != NULL; ++argv) {
    if (strcmp(*argv, option) == 0) return true;
  }
  return false;
}

// Nobody reads the FUSE device, which this process holds until it ends.
static void stall_tmp(void) {
  char options[96];
  const int device = open("/dev/fuse", O_RDWR);
  require(device >= 0, "/dev/fuse");
  snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other",
           device);
  require(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
              mount("stalled", "/tmp", "fuse", 0, options) == 0,
          "mount");
}

static char* generate(bool in_memfd) {
  const int file = in_memfd ? memfd_create("code", 0) : -1;
  require(!in_memfd || ftruncate(file, kPage) == 0, "memfd");
  char* code = mmap(NULL, kPage, PROT_READ | PROT_WRITE | PROT_EXEC,
                    in_memfd ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, file, 0);
  require(code != MAP_FAILED, "mmap");
  code += 256;
  memcpy(code, kCountDown, sizeof kCountDown);
  __builtin___clear_cache(code, code + sizeof kCountDown);
  return code;
}

static void write_map(const char* code, const char* name) {
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  require(map != NULL, path);
  fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof kCountDown, name);
  fclose(map);
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  sigset_t go_on;
  sigemptyset(&go_on);
  sigaddset(&go_on, SIGUSR1);
  sigprocmask(SIG_BLOCK, &go_on, NULL);
  const bool stalled = has_option(argv, "stall");
  if (stalled) stall_tmp();
  if (has_option(argv, "nobody")) require(setuid(kNobody) == 0, "setuid");

  char* code = generate(has_option(argv, "memfd"));
  const bool late = has_option(argv, "late");
  if (!late && !stalled && !has_option(argv, "no-map")) write_map(code, argv[1]);
  printf("code at %lx\n", (unsigned long)code);
  fflush(stdout);
  for (double end = thread_cpu_ms() + strtod(argv[2], NULL); thread_cpu_ms() < end;) {
    ((void (*)(long))code)(1000000);
  }
  if (has_option(argv, "wait")) {
    puts("ran");
    fflush(stdout);
    sigwaitinfo(&go_on, NULL);
  }
  if (late) write_map(code, argv[1]);
  return 0;
}
