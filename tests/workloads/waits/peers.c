// Threads that wait for other processes, the network, the disk or a CPU.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "scene.h"

static char chunk[1 << 16];

static pid_t fork_holder(int closed_there) {
  const pid_t child = fork();
  if (child != 0) return child;
  close(closed_there);
  announce("holder");
  for (;;) pause();
}

static void become_waiter(int closed_here) {
  close(closed_here);
  usleep(100 * 1000);  // For the holder's line.
  announce("waiter");
  ready();
}

STEP void write_the_log(int fd) {
  for (;;) must(write(fd, chunk, sizeof chunk) > 0, "write");
}

STEP void read_the_answer(int fd) { must(read(fd, chunk, 1) == 1, "read"); }

static void full_pipe(const char* unused) {
  (void)unused;
  int ends[2];
  must(pipe(ends) == 0, "pipe");
  fork_holder(ends[1]);
  become_waiter(ends[0]);
  write_the_log(ends[1]);
}

// Two processes have the reading end, so neither is the holder.
static void crowded_pipe(const char* unused) {
  (void)unused;
  int ends[2];
  must(pipe(ends) == 0, "pipe");
  fork_holder(ends[1]);
  fork_holder(ends[1]);
  become_waiter(ends[0]);
  write_the_log(ends[1]);
}

static void* stay(void* unused) {
  for (;;) pause();
  return unused;
}

// The reader may be the other thread, and the child only have inherited its end.
static void own_pipe(const char* unused) {
  (void)unused;
  int ends[2];
  must(pipe(ends) == 0, "pipe");
  fork_holder(ends[1]);
  start(stay, NULL);
  become_waiter(-1);
  write_the_log(ends[1]);
}

// The search for the reader takes several passes.
static void many_files(const char* unused) {
  enum { kFiles = 1000, kProcesses = 300 };
  for (int i = 0; i < kFiles; ++i) must(dup(0) >= 0, "dup");
  for (int i = 0; i < kProcesses; ++i) {
    if (fork() == 0) stay(NULL);
  }
  full_pipe(unused);
}

static void unix_socket(const char* direction) {
  int ends[2];
  must(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0, "socketpair");
  fork_holder(ends[1]);
  become_waiter(ends[0]);
  strcmp(direction, "read") ? write_the_log(ends[1]) : read_the_answer(ends[1]);
}

STEP void reap(pid_t child) { must(waitpid(child, NULL, 0) > 0, "waitpid"); }

static void child(const char* which) {
  const pid_t holder = fork_holder(-1);
  become_waiter(-1);
  reap(strcmp(which, "any") ? holder : -1);
}

// The parent waits for a child whose output it does not read.
static void unread_child(const char* unused) {
  (void)unused;
  int ends[2];
  must(pipe(ends) == 0, "pipe");
  const pid_t writer = fork();
  if (writer == 0) {
    close(ends[0]);
    announce("holder");
    write_the_log(ends[1]);
  }
  become_waiter(ends[1]);
  reap(writer);
}

static void* answer_slowly(void* listener) {
  const int fd = accept(*(int*)listener, NULL, NULL);
  char byte;
  while (read(fd, &byte, 1) == 1) {
    usleep(300 * 1000);
    must(write(fd, &byte, 1) == 1, "write");
  }
  return NULL;
}

STEP void call_the_backend(int fd, int with_poll) {
  must(write(fd, "?", 1) == 1, "write");
  if (with_poll) must(poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, 60000) == 1, "poll");
  read_the_answer(fd);
}

static void slow_peer(const char* how) {
  static int listener;
  listener = socket(AF_INET, SOCK_STREAM, 0);
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  must(bind(listener, (struct sockaddr*)&address, size) == 0 && listen(listener, 1) == 0 &&
           getsockname(listener, (struct sockaddr*)&address, &size) == 0,
       "listen");
  if (strcmp(how, "stuck") != 0) start(answer_slowly, &listener);
  const int fd = socket(AF_INET, SOCK_STREAM, 0);
  must(connect(fd, (struct sockaddr*)&address, size) == 0, "connect");
  become_waiter(-1);
  for (;;) call_the_backend(fd, strcmp(how, "read") != 0);
}

STEP void commit_the_journal(int fd) {
  must(pwrite(fd, chunk, sizeof chunk, 0) > 0 && fsync(fd) == 0, "fsync");
}

static void sync_file(const char* path) {
  const int fd = open(path, O_WRONLY | O_CREAT, 0600);
  become_waiter(-1);
  for (;;) commit_the_journal(fd);
}

STEP void crunch(void) {
  for (volatile unsigned turns = 0;; turns = turns + 1) {
  }
}

static void spin(const char* unused) {
  (void)unused;
  become_waiter(-1);
  crunch();
}

static void nap(const char* unused) {
  (void)unused;
  become_waiter(-1);
  sleep(3600);
}

STEP void halt(void) { must(raise(SIGSTOP) == 0, "raise"); }

static void stopped(const char* unused) {
  (void)unused;
  become_waiter(-1);
  halt();
}

int main(int argc, char** argv) {
  const struct scene scenes[] = {{"full_pipe", full_pipe},
                                 {"crowded_pipe", crowded_pipe},
                                 {"unix_socket", unix_socket},
                                 {"child", child},
                                 {"unread_child", unread_child},
                                 {"slow_peer", slow_peer},
                                 {"fsync", sync_file},
                                 {"spin", spin},
                                 {"stopped", stopped},
                                 {"own_pipe", own_pipe},
                                 {"many_files", many_files},
                                 {"nap", nap},
                                 {0}};
  return play(scenes, argc, argv);
}
