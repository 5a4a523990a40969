// What the programs that wait share. Each prints a line "ROLE ID" for its threads, and then
// "ready".
#pragma once

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

// A function that keeps its own frame, by which tests find a wait.
#define STEP __attribute__((noinline))

static inline void must(int ok, const char* what) {
  if (ok) return;
  perror(what);
  exit(1);
}

static inline void announce(const char* role) {
  prctl(PR_SET_NAME, role);
  dprintf(1, "%s %d\n", role, gettid());
}

static inline void ready(void) { dprintf(1, "ready\n"); }

static inline pthread_t start(void* (*run)(void*), void* argument) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 128 << 10);
  pthread_t thread;
  must(pthread_create(&thread, &attributes, run, argument) == 0, "pthread_create");
  return thread;
}

static inline double now_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

struct scene {
  const char* name;
  void (*play)(const char* argument);
};

// Plays the scene that the first argument names, and then stays until it is killed.
static inline int play(const struct scene* scenes, int argc, char** argv) {
  for (; argc > 1 && scenes->name != NULL; ++scenes) {
    if (strcmp(scenes->name, argv[1]) != 0) continue;
    scenes->play(argc > 2 ? argv[2] : "");
    ready();
    for (;;) pause();
  }
  fprintf(stderr, "usage: %s SCENE [ARGUMENT]\n", argv[0]);
  return 2;
}
