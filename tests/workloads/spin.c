// spin_a MILLISECONDS: uses that much CPU time in main > outer > hot_a.
#include <stdio.h>
#include <stdlib.h>

#include "burn.h"

DEFINE_BURNER(HOT)

__attribute__((noinline)) void outer(double ms) {
  HOT(ms);
  puts("done");
}

int main(int argc, char** argv) {
  puts("ready");
  fflush(stdout);
  outer(argc > 1 ? strtod(argv[1], NULL) : 1000);
  return 0;
}
