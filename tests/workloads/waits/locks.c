// Threads that wait for locks.
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "scene.h"

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t second = PTHREAD_MUTEX_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t together;

STEP void hold_the_lock(int ms) { must(usleep(ms * 1000) == 0, "usleep"); }
STEP void take_the_lock(pthread_mutex_t* lock) { must(pthread_mutex_lock(lock) == 0, "lock"); }

static void* convoy_member(void* unused) {
  announce("member");
  pthread_barrier_wait(&together);
  for (;;) {
    take_the_lock(&first);
    hold_the_lock(30);
    pthread_mutex_unlock(&first);
    usleep(500);
  }
  return unused;
}

static void convoy(const char* unused) {
  (void)unused;
  pthread_barrier_init(&together, NULL, 5);
  for (int i = 0; i < 4; ++i) start(convoy_member, NULL);
  pthread_barrier_wait(&together);
}

STEP void* transfer(void* unused) {
  announce("transfer");
  take_the_lock(&first);
  pthread_barrier_wait(&together);
  take_the_lock(&second);
  return unused;
}

STEP void* audit(void* unused) {
  announce("audit");
  take_the_lock(&second);
  pthread_barrier_wait(&together);
  take_the_lock(&first);
  return unused;
}

static void* wait_for_mutex(void* lock) {
  announce("waiter");
  pthread_barrier_wait(&together);
  take_the_lock(lock);
  return NULL;
}

static void* sleeper(void* unused) {
  static pthread_mutex_t guard = PTHREAD_MUTEX_INITIALIZER;
  static pthread_cond_t work = PTHREAD_COND_INITIALIZER;
  pthread_mutex_lock(&guard);
  for (;;) pthread_cond_wait(&work, &guard);
  return unused;
}

// Two threads in a cycle, a third behind them, and as many idle ones as the argument says.
static void deadlock(const char* idle) {
  // Built on a later glibc, strtol would not run in the guest.
  for (long i = (long)strtod(idle, NULL); i > 0; --i) start(sleeper, NULL);
  pthread_barrier_init(&together, NULL, 4);
  start(transfer, NULL);
  start(audit, NULL);
  start(wait_for_mutex, &first);
  pthread_barrier_wait(&together);
}

static void hold_against(void* (*waiter)(void*), void* argument) {
  announce("holder");
  pthread_barrier_init(&together, NULL, 2);
  start(waiter, argument);
  pthread_barrier_wait(&together);
}

static void* wait_with_limit(void* unused) {
  announce("waiter");
  pthread_barrier_wait(&together);
  const struct timespec limit = {time(NULL) + 3600, 0};
  must(pthread_mutex_timedlock(&first, &limit) == 0, "lock");
  return unused;
}

static void mutex(const char* kind) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  if (!strcmp(kind, "recursive")) pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
  if (!strcmp(kind, "robust")) pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
  if (!strcmp(kind, "inherit")) pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
  pthread_mutex_init(&first, &attributes);
  take_the_lock(&first);
  hold_against(strcmp(kind, "timed") ? wait_for_mutex : wait_with_limit, &first);
}

static void init_shared(pthread_mutex_t* lock) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
  pthread_mutex_init(lock, &attributes);
}

static void shared(const char* unused) {
  (void)unused;
  pthread_mutex_t* lock =
      mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  init_shared(lock);
  take_the_lock(lock);
  announce("holder");
  if (fork() != 0)
    for (;;) pause();
  announce("waiter");
  ready();
  take_the_lock(lock);
}

static void* wait_for_table(void* to_write) {
  announce("waiter");
  pthread_barrier_wait(&together);
  must((to_write ? pthread_rwlock_wrlock(&table) : pthread_rwlock_rdlock(&table)) == 0, "lock");
  return NULL;
}

// The argument is two letters, r or w: how the holder has it, and how the waiter wants it.
static void rwlock(const char* modes) {
  modes[0] == 'w' ? pthread_rwlock_wrlock(&table) : pthread_rwlock_rdlock(&table);
  hold_against(wait_for_table, modes[1] == 'w' ? &table : NULL);
}

static void* wait_for_lookalike(void* words) {
  announce("waiter");
  pthread_barrier_wait(&together);
  for (;;) syscall(SYS_futex, words, FUTEX_WAIT_PRIVATE, 2, NULL, NULL, 0);
  return NULL;
}

// A futex of the program's own, beside data that reads like a mutex with an owner.
static void lookalike(const char* unused) {
  (void)unused;
  static int words[10] = {2, 0, 0, 1};
  words[2] = gettid();
  hold_against(wait_for_lookalike, words);
}

STEP void wait_on_own_word(void) {
  int word = 2;
  for (;;) syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 2, NULL, NULL, 0);
}

static void own_word(const char* unused) {
  (void)unused;
  announce("waiter");
  ready();
  wait_on_own_word();
}

// The first to run with this file holds a mutex in it, and the next waits.
static void mapped(const char* path) {
  const int is_first = access(path, F_OK) != 0;
  const int fd = open(path, O_RDWR | O_CREAT, 0600);
  must(ftruncate(fd, sizeof first) == 0, "ftruncate");
  pthread_mutex_t* lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  is_first ? init_shared(lock) : ready();
  take_the_lock(lock);
}

STEP void lock_the_file(const char* path) {
  must(flock(open(path, O_RDWR | O_CREAT, 0600), LOCK_EX) == 0, "flock");
}

STEP void lock_a_range(const char* path, int from) {
  struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = from, .l_len = 10};
  must(fcntl(open(path, O_RDWR | O_CREAT, 0600), F_SETLKW, &range) == 0, "fcntl");
}

// Returns once a child has done that, and stays.
static void in_child(const char* role, void (*set_up)(const char*), const char* path) {
  int done[2];
  must(pipe(done) == 0, "pipe");
  if (fork() == 0) {
    set_up(path);
    announce(role);
    close(done[1]);
    for (;;) pause();
  }
  close(done[1]);
  char byte;
  must(read(done[0], &byte, 1) == 0, "read");
}

static void file(const char* path) {
  in_child("holder", lock_the_file, path);
  announce("waiter");
  ready();
  lock_the_file(path);
}

// As `flock 9` does in a shell script: a child locks the file and ends, and its parent has the
// lock.
static void lock_through_a_child(const char* path) {
  const int fd = open(path, O_RDWR | O_CREAT, 0600);
  if (fork() == 0) _exit(flock(fd, LOCK_EX));
  int status;
  must(wait(&status) > 0 && status == 0, "flock");
}

static void inherited_file(const char* path) {
  in_child("holder", lock_through_a_child, path);
  announce("waiter");
  ready();
  lock_the_file(path);
}

static void lock_the_start(const char* path) { lock_a_range(path, 0); }
static void lock_the_middle(const char* path) { lock_a_range(path, 100); }

static void range(const char* path) {
  in_child("bystander", lock_the_start, path);
  in_child("holder", lock_the_middle, path);
  announce("waiter");
  ready();
  lock_a_range(path, 105);
}

int main(int argc, char** argv) {
  const struct scene scenes[] = {{"convoy", convoy}, {"deadlock", deadlock},
                                 {"mutex", mutex},   {"shared", shared},
                                 {"rwlock", rwlock}, {"lookalike", lookalike},
                                 {"file", file},     {"inherited_file", inherited_file},
                                 {"range", range},   {"own_word", own_word},
                                 {"mapped", mapped}, {0}};
  return play(scenes, argc, argv);
}
