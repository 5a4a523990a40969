// life STEP...: a process whose life is spelled out on its command line.
//   wait          prints "waiting PID" and sleeps until SIGUSR1
//   burn MS       uses that much CPU time in hot_life
//   cpu N         moves to that CPU
//   name TEXT     renames the thread
//   fork          goes on in a child, which the parent awaits
//   thread        goes on in a new thread, while this one sleeps
//   hand-over     goes on in a new thread, and ends this one
//   helper        runs a thread that ends at once
//   drop          becomes an unprivileged user
//   map N         makes N executable mappings
//   flood N       maps and unmaps code N times
//   storm MS      does that for this much CPU time, as fast as it can
//   remap MS      uses that much CPU time in the kernel, mapping and unmapping data
//   exec PATH     runs another program with the remaining steps
//   twins A B     runs A and then B with the remaining steps, under one pid, which it prints
#include <fcntl.h>
#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#ifndef HOT
#define HOT hot_life
#endif

DEFINE_BURNER(HOT)

// GNU ld gives one build ID to programs that differ only in the names of their symbols.
#define QUOTE(name) #name
#define QUOTED(name) QUOTE(name)
__attribute__((used)) static const char identity[] = QUOTED(HOT);

static void check(int ok, const char* what) {
  if (ok) return;
  perror(what);
  exit(1);
}

static void map_code(long count, int keep) {
  const int file = open("/proc/self/exe", O_RDONLY);
  for (long i = 0; i < count; ++i) {
    void* page = mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0);
    check(page != MAP_FAILED, "mmap");
    if (!keep) munmap(page, 4096);
    // At this pace a default ring lasts over 100 ms, in the daemons of other tests too.
    if (i % 100 == 0) usleep(3000);
  }
  close(file);
}

static void storm(double ms) {
  const int file = open("/proc/self/exe", O_RDONLY);
  for (const double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;) {
    munmap(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, file, 0), 4096);
  }
  close(file);
}

static void remap_data(double ms) {
  for (const double end = thread_cpu_ms() + ms; thread_cpu_ms() < end;) {
    munmap(mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  }
}

static void run_as(pid_t* pid, char** argv) {
  struct clone_args args = {
      .exit_signal = SIGCHLD, .set_tid = *pid ? (unsigned long)pid : 0, .set_tid_size = *pid != 0};
  const long child = syscall(SYS_clone3, &args, sizeof args);
  check(child >= 0, "clone3");
  if (child == 0) check(execv(argv[0], argv) == 0, argv[0]);
  *pid = waitpid((pid_t)child, NULL, 0);
}

static void* nothing(void* unused) { return unused; }

static void* live(void* steps) {
  sigset_t go;
  sigemptyset(&go);
  sigaddset(&go, SIGUSR1);
  pthread_sigmask(SIG_BLOCK, &go, NULL);
  pthread_t thread;
  for (char** step = steps; *step != NULL; ++step) {
    const char* verb = *step;
    if (!strcmp(verb, "wait")) {
      dprintf(1, "waiting %d\n", getpid());
      while (sigwaitinfo(&go, NULL) < 0) {
      }
    } else if (!strcmp(verb, "burn")) {
      HOT(strtod(*++step, NULL));
    } else if (!strcmp(verb, "cpu")) {
      cpu_set_t cpus;
      CPU_ZERO(&cpus);
      CPU_SET(strtol(*++step, NULL, 10), &cpus);
      check(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "cpu");
    } else if (!strcmp(verb, "name")) {
      prctl(PR_SET_NAME, *++step);
    } else if (!strcmp(verb, "fork")) {
      if (fork() != 0) exit(wait(NULL) < 0);
    } else if (!strcmp(verb, "thread") || !strcmp(verb, "hand-over")) {
      pthread_create(&thread, NULL, live, step + 1);
      if (verb[0] == 'h') pthread_exit(NULL);
      pthread_join(thread, NULL);
    } else if (!strcmp(verb, "helper")) {
      pthread_create(&thread, NULL, nothing, NULL);
      pthread_join(thread, NULL);
    } else if (!strcmp(verb, "drop")) {
      check(setuid(65534) == 0, "setuid");
    } else if (!strcmp(verb, "map") || !strcmp(verb, "flood")) {
      map_code(strtol(*++step, NULL, 10), verb[0] == 'm');
    } else if (!strcmp(verb, "storm")) {
      storm(strtod(*++step, NULL));
    } else if (!strcmp(verb, "remap")) {
      remap_data(strtod(*++step, NULL));
    } else if (!strcmp(verb, "exec")) {
      check(execv(step[1], step + 1) == 0, step[1]);
    } else {
      check(!strcmp(verb, "twins"), verb);
      char* second = step[2];
      pid_t pid = 0;
      step[2] = step[1];
      run_as(&pid, step + 2);
      step[2] = second;
      run_as(&pid, step + 2);
      dprintf(1, "%d\n", pid);
      break;
    }
  }
  exit(0);
}

int main(int argc, char** argv) { live(argv + (argc > 0)); }
