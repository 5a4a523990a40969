// demo_load: a make-believe shop that has an incident. It runs for 15 seconds.
//
// Eight threads serve requests, and each request looks up a price under a lock. After 8 seconds
// another thread reloads the prices. It keeps the lock for 5, in a slow regular expression.
#include <pthread.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum { kWorkers = 8, kCalmSeconds = 8, kIncidentSeconds = 5, kSecondsAfter = 2 };

// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): all threads share it.
static pthread_mutex_t prices = PTHREAD_MUTEX_INITIALIZER;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

// The empty asm keeps a call out of tail position, so that the caller stays on the stack.
#define STEP(name, ...)                       \
  __attribute__((noinline)) void name(void) { \
    __VA_ARGS__;                              \
    __asm__ volatile("");                     \
  }

#define WORK(name, milliseconds)                                          \
  __attribute__((noinline)) void name(void) {                             \
    for (const double end = now() + (milliseconds) / 1e3; now() < end;) { \
      for (volatile int i = 0; i < 20000; i = i + 1) {                    \
      }                                                                   \
    }                                                                     \
  }

WORK(parse_json, 0.3)
WORK(render_template, 0.5)
WORK(regex_backtrack, kIncidentSeconds * 1e3)

STEP(look_up_price, pthread_mutex_lock(&prices), pthread_mutex_unlock(&prices))
STEP(handle_request, parse_json(), look_up_price(), render_template())
STEP(reload_prices, pthread_mutex_lock(&prices), regex_backtrack(), pthread_mutex_unlock(&prices))

static void* serve(void* unused) {
  while (usleep(25000) == 0) handle_request();
  return unused;
}

int main(void) {
  for (int i = 0; i < kWorkers; ++i) {
    pthread_t worker;
    if (pthread_create(&worker, NULL, serve, NULL) == 0) continue;
    (void)fputs("cannot start a thread\n", stderr);
    return 1;
  }
  sleep(kCalmSeconds);
  reload_prices();
  sleep(kSecondsAfter);
  return 0;
}
