// mixed_load NAME: a steady load until it is killed. After SIGUSR1 it also runs a regression.
//
// It uses 9% of a CPU, or 19%. To be steady on a busy machine too, it runs at real-time priority
// where it may, and each round is due at a fixed time.
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "burn.h"

DEFINE_BURNER(parse)
DEFINE_BURNER(render)
DEFINE_BURNER(planted_regression)

__attribute__((noinline)) void check_coupon(void) {
  planted_regression(2.5);
  __asm__ volatile("");
}

__attribute__((noinline)) void serve(int regressed) {
  parse(0.7);
  if (regressed) check_coupon();
  render(1.3);
  __asm__ volatile("");
}

int main(int argc, char** argv) {
  if (argc > 1) prctl(PR_SET_NAME, argv[1]);
  const struct sched_param lowest = {.sched_priority = 1};
  if (sched_setscheduler(0, SCHED_FIFO, &lowest) != 0) setpriority(PRIO_PROCESS, 0, -20);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGUSR1);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  puts("ready");
  fflush(stdout);

  struct timespec due;
  clock_gettime(CLOCK_MONOTONIC, &due);
  for (;;) {
    sigpending(&signals);
    serve(sigismember(&signals, SIGUSR1));
    due.tv_nsec += 23456789;
    due.tv_sec += due.tv_nsec / 1000000000;
    due.tv_nsec %= 1000000000;
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
  }
}
