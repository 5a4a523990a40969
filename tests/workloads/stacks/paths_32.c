// paths_32 MILLISECONDS: a 32-bit program that uses that much CPU time in main > outer > leaf.
#include <stdlib.h>

#include "burn.h"

DEFINE_BURNER(leaf)

__attribute__((noinline)) void outer(double ms) { leaf(ms); }

int main(int argc, char** argv) {
  outer(argc > 1 ? strtod(argv[1], NULL) : 1000);
  return 0;
}
