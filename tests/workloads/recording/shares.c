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
      hot_small(1.1);
      hot_medium(3.1);
      hot_large(5.8);
    }
    return 0;
  }
  while (wait(NULL) > 0) {
  }
  return 0;
}
