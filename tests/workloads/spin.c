// spin_a MILLISECONDS: uses that much CPU time in main > outer > hot_a.
#include <stdio.h>
#include <stdlib.h>

#include "burn.h"

DEFINE_BURNER(HOT)

// GNU ld gives one build ID to programs that differ only in their symbols' names.
#define TEXT_OF(name) #name
#define NAME_OF(macro) TEXT_OF(macro)
const char kHotName[] = NAME_OF(HOT);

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
