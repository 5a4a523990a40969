// relay emit|ship|ask|answer FD...: the two ends of a pipe, and of Unix sockets.
#include <err.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>

#include "load.h"

enum { kMostPeers = 8 };
static struct pollfd peers[kMostPeers];
static atomic_int taken;
static char record[4096];

NAMED void prepare(void) { work(400); }

NAMED void emit_record(int fd) {
  if (write(fd, record, sizeof record) < 0) {
    err(1, "write");
  }
}

NAMED void upload_batch(void) {
  if (in_incident()) {
    usleep(60000);
  }
  work(50);
}

NAMED void ask_permission(int fd) {
  char byte = 0;
  if (write(fd, &byte, 1) != 1 || read(fd, &byte, 1) != 1) {
    errx(1, "no answer");
  }
}

NAMED void query_directory(void) {
  if (in_incident()) {
    usleep(100000);
  }
  work(50);
}

NAMED void* ask(void* unused) {
  for (int fd = peers[taken++].fd;; rest(12000)) {
    prepare();
    ask_permission(fd);
  }
  return unused;
}

NAMED void answer(int count) {
  while (poll(peers, count, -1) > 0) {
    for (int i = 0; i < count; i++) {
      if (peers[i].revents == 0) {
        continue;
      }
      query_directory();
      if (read(peers[i].fd, record, 1) != 1 || write(peers[i].fd, record, 1) != 1) {
        return;
      }
    }
  }
}

int main(int argc, char** argv) {
  int count = argc - 2;
  if (count < 1 || count > kMostPeers) {
    errx(2, "usage: see relay.c");
  }
  for (int i = 0; i < count; i++) {
    peers[i] = (struct pollfd){.fd = (int)strtol(argv[i + 2], NULL, 10), .events = POLLIN};
  }
  if (strcmp(argv[1], "emit") == 0) {
    for (;; rest(3000)) {
      prepare();
      emit_record(peers[0].fd);
    }
  } else if (strcmp(argv[1], "ship") == 0) {
    while (read(peers[0].fd, record, sizeof record) > 0) {
      upload_batch();
    }
  } else if (strcmp(argv[1], "ask") == 0) {
    start_threads(count, ask);
    pause();
  } else {
    answer(count);
  }
  return 0;
}
