// Three processes that divide 2.4 s of CPU time unevenly among themselves and three functions.
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

DEFINE_BURNER(hot_small)
DEFINE_BURNER(hot_medium)
DEFINE_BURNER(hot_large)

int main(void) {
  for (int weight = 1; weight <= 3; ++weight) {
    if (fork() != 0) continue;
    dprintf(1, "%d\n", getpid());
    for (int round = 0; round < 40 * weight; ++round) {
      // Rounds of one length could keep in step with a sampler. These average 10 ms.
      const double scale = 0.61 + 0.02 * (round * 17 % 40);
      hot_small(1.1 * scale);
      hot_medium(3.1 * scale);
      hot_large(5.8 * scale);
    }
    return 0;
  }
  while (wait(NULL) > 0) {
  }
  return 0;
}
