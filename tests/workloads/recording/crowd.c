// Many processes, each of which prints "PID INDEX" and runs one of two programs in turn.
//   crowd hop COUNT A B     each changes CPU before its exec and again before a moment of work
//   crowd gate COUNT A B    half are forked first. At SIGUSR1 those exec, and the rest are forked
//                           and exec. All then wait for a second SIGUSR1, and work.
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void await_signal(void) {
  sigset_t go;
  sigemptyset(&go);
  sigaddset(&go, SIGUSR1);
  while (sigwaitinfo(&go, NULL) < 0) {
  }
}

static void hop(long count, char** programs) {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  int cpus[CPU_SETSIZE];
  int known = 0;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus[known++] = cpu;
  }
  for (long i = 0; i < count; ++i) {
    if (i >= 2L * known) wait(NULL);
    if (fork() != 0) continue;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpus[i / 2 % known], &one);
    sched_setaffinity(0, sizeof one, &one);
    char next[16];
    snprintf(next, sizeof next, "%d", cpus[(i / 2 + 1) % known]);
    dprintf(1, "%d %ld\n", getpid(), i % 2);
    execl(programs[i % 2], programs[i % 2], "cpu", next, "burn", "0.1", NULL);
    _exit(1);
  }
}

static void gate(long count, char** programs) {
  pid_t* children = calloc(count, sizeof *children);
  for (long i = 0; i < count; ++i) {
    if (i == count / 2) {
      dprintf(1, "last %d\n", children[i - 1]);
      await_signal();
      for (long early = 0; early < i; ++early) kill(children[early], SIGUSR1);
    }
    children[i] = fork();
    if (children[i] != 0) continue;
    if (i < count / 2) await_signal();
    dprintf(1, "%d %ld\n", getpid(), i % 2);
    execl(programs[i % 2], programs[i % 2], "wait", "burn", "4", NULL);
    _exit(1);
  }
  await_signal();
  for (long i = 0; i < count; ++i) {
    kill(children[i], SIGUSR1);
    wait(NULL);
  }
  free(children);
}

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  sigset_t go;
  sigemptyset(&go);
  sigaddset(&go, SIGUSR1);
  sigprocmask(SIG_BLOCK, &go, NULL);
  (strcmp(argv[1], "hop") == 0 ? hop : gate)(strtol(argv[2], NULL, 10), argv + 3);
  while (wait(NULL) > 0) {
  }
  return 0;
}
