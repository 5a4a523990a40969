// demo_load [SECONDS]: a make-believe shop with something to find in it. Prints its pids.
//
// shop-web serves requests steadily, and in the middle third gets stuck in a regular expression.
// shop-db answers queries, and in the last third rebuilds an index. shop-backup runs only briefly.
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double seconds_on(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

// The empty asm keeps a call out of tail position, so that the caller stays on the stack.
#define STEP(name, ...)                       \
  __attribute__((noinline)) void name(void) { \
    __VA_ARGS__;                              \
    __asm__ volatile("");                     \
  }

#define WORK(name, milliseconds)                                                   \
  __attribute__((noinline)) void name(void) {                                      \
    const double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + (milliseconds) / 1e3; \
    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < end) {                            \
      for (volatile int i = 0; i < 50000; i = i + 1) {                             \
      }                                                                            \
    }                                                                              \
  }

WORK(parse_json, 1.0)
WORK(verify_signature, 0.5)
WORK(render_template, 1.5)
WORK(regex_backtrack, 25)
WORK(btree_search, 1.2)
WORK(sort_rows, 0.8)
WORK(merge_runs, 12)
WORK(checksum_pages, 5)
WORK(compress_block, 10)

STEP(read_request, parse_json(), verify_signature())
STEP(handle_request, read_request(), render_template())
STEP(validate_coupon, regex_backtrack())
STEP(handle_checkout, read_request(), validate_coupon())
STEP(run_query, btree_search(), sort_rows())
STEP(rebuild_index, merge_runs(), checksum_pages())
STEP(write_archive, compress_block(), checksum_pages())

// Each takes how far the run has come, from 0 to 1.
static void serve_web(double progress) {
  handle_request();
  if (progress > 0.33 && progress < 0.66) handle_checkout();
  usleep(6000);
}

static void serve_database(double progress) {
  run_query();
  if (progress > 0.7) rebuild_index();
  usleep(8000);
}

static void run_backup(double progress) {
  if (progress > 0.1 && progress < 0.22) write_archive();
  usleep(5000);
}

static void start(const char* name, void (*step)(double), double duration) {
  const pid_t pid = fork();
  if (pid < 0) {
    perror("fork");
    exit(1);
  }
  if (pid > 0) {
    dprintf(STDOUT_FILENO, "%d\n", pid);
    return;
  }
  prctl(PR_SET_NAME, name);
  const double begin = seconds_on(CLOCK_MONOTONIC);
  for (double elapsed = 0; elapsed < duration; elapsed = seconds_on(CLOCK_MONOTONIC) - begin) {
    step(elapsed / duration);
  }
  _exit(0);
}

int main(int argc, char** argv) {
  const double duration = argc > 1 ? strtod(argv[1], NULL) : 6;
  start("shop-web", serve_web, duration);
  start("shop-db", serve_database, duration);
  start("shop-backup", run_backup, duration);
  while (wait(NULL) > 0) {
  }
  return 0;
}
