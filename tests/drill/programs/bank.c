// bank checkpoint|deadlock|sync: a threaded service with locks and a journal.
#define _GNU_SOURCE
#include <err.h>
#include <fcntl.h>
#include <string.h>

#include "load.h"

static pthread_mutex_t accounts = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t history = PTHREAD_MUTEX_INITIALIZER;
static const char* mode;
static char block[4096];

static bool suffers(const char* fault) { return strcmp(mode, fault) == 0 && in_incident(); }

static int new_file(void) {
  char name[] = "journal-XXXXXX";
  int fd = mkstemp(name);
  if (fd < 0) {
    err(1, "mkstemp");
  }
  return fd;
}

NAMED void parse_request(void) { work(300); }

NAMED void transfer_funds(void) {
  pthread_mutex_lock(&accounts);
  work(20);
  pthread_mutex_lock(&history);
  pthread_mutex_unlock(&history);
  pthread_mutex_unlock(&accounts);
}

// Large and direct, since on a fast disk small writes cost more CPU time than waiting.
NAMED void append_journal(int fd) {
  static _Alignas(4096) char batch[16 << 20];
  bool durable = suffers("sync");
  fcntl(fd, F_SETFL, durable ? O_DIRECT : 0);
  if (pwrite(fd, batch, durable ? sizeof batch : sizeof block, 0) < 0 ||
      (durable && fsync(fd) < 0)) {
    err(1, "journal");
  }
}

NAMED void write_checkpoint(int fd) {
  pthread_mutex_lock(&accounts);
  for (long i = 0; i < 1000 && in_incident(); i++) {
    if (pwrite(fd, block, sizeof block, i % 64 * (long)sizeof block) < 0 || fsync(fd) < 0) {
      err(1, "checkpoint");
    }
  }
  pthread_mutex_unlock(&accounts);
  work(20);
}

NAMED void audit_accounts(void) {
  pthread_mutex_lock(&history);
  usleep(50000);
  pthread_mutex_lock(&accounts);
  pthread_mutex_unlock(&accounts);
  pthread_mutex_unlock(&history);
}

NAMED void* serve(void* unused) {
  for (int journal = new_file();;) {
    rest(12000);
    parse_request();
    transfer_funds();
    append_journal(journal);
  }
  return unused;
}

int main(int argc, char** argv) {
  mode = argv[argc - 1];
  start_threads(6, serve);
  for (int checkpoint = new_file();; usleep(20000)) {
    if (suffers("checkpoint")) {
      write_checkpoint(checkpoint);
    } else if (suffers("deadlock")) {
      audit_accounts();
    }
  }
}
