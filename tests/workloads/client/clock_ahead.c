// For LD_PRELOAD: puts one process's wall clock a minute ahead. Unlike libfaketime it allocates
// nothing, so it also works under the sanitizers.
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec* time) {
  const int result = (int)syscall(SYS_clock_gettime, clock, time);
  if (result == 0 && clock == CLOCK_REALTIME) time->tv_sec += 60;
  return result;
}
