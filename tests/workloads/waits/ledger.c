// Usage: wait_ledger THREADS SECONDS
// Each thread goes through four steps of random lengths. At the end it prints "STEP MILLISECONDS"
// for the time that all threads spent in each, and for their "lives".
#include <poll.h>

#include "scene.h"

enum { kCompute, kNap, kPoll, kQueue, kLives, kLines };
static const char* const kNames[kLines] = {"compute", "nap", "watch", "queue_up", "lives"};

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t books = PTHREAD_MUTEX_INITIALIZER;
static double totals[kLines];
static double length_ms;

STEP void compute(int ms) {
  for (const double end = now_ms() + ms; now_ms() < end;) {
  }
}
STEP void nap(int ms) { must(usleep(ms * 1000) == 0, "usleep"); }
STEP void watch(int ms) { must(poll(NULL, 0, ms) == 0, "poll"); }
STEP void queue_up(void) { must(pthread_mutex_lock(&turn) == 0, "lock"); }

static void* work(void* own_seed) {
  prctl(PR_SET_NAME, "worker");
  unsigned seed = *(unsigned*)own_seed;
  double own[kLines] = {0};
  const double began = now_ms();
  double last = began;
  for (int step = 0; step % 4 != 0 || last < began + length_ms; ++step) {
    const int kind = (int[]){kCompute, kNap, kQueue, kPoll}[step % 4];
    if (kind == kCompute) compute(1 + rand_r(&seed) % 8);
    if (kind == kNap) nap(20 + rand_r(&seed) % 120);
    if (kind == kQueue) queue_up();
    if (kind == kPoll) watch(2 + rand_r(&seed) % 14);
    if (kind == kPoll) pthread_mutex_unlock(&turn);
    const double time = now_ms();
    own[kind] += time - last;
    last = time;
  }
  own[kLives] = last - began;
  pthread_mutex_lock(&books);
  for (int line = 0; line < kLines; ++line) totals[line] += own[line];
  pthread_mutex_unlock(&books);
  return NULL;
}

int main(int argc, char** argv) {
  enum { kMostThreads = 64 };
  const long count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;
  must(count > 0 && count <= kMostThreads, "usage: wait_ledger THREADS SECONDS");
  length_ms = strtod(argv[2], NULL) * 1000;
  pthread_t threads[kMostThreads];
  unsigned seeds[kMostThreads];
  for (long i = 0; i < count; ++i) {
    seeds[i] = (unsigned)i + 1;
    threads[i] = start(work, &seeds[i]);
  }
  for (long i = 0; i < count; ++i) pthread_join(threads[i], NULL);
  for (int line = 0; line < kLines; ++line) printf("%s %.0f\n", kNames[line], totals[line]);
}
