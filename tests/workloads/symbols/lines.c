// It spends its time on one line, two inlined calls deep. This is C and C++.
#include <stdio.h>

static volatile unsigned long sink;

static inline __attribute__((always_inline)) void innermost(void) {
  unsigned long left = 100000;
  __asm__ volatile("1: dec %0; jnz 1b" : "+r"(left));  // The hot line.
}

static inline __attribute__((always_inline)) void between(void) {
  innermost();
  sink = sink + 1;
}

int main(void) {
  puts("ready");
  fflush(stdout);
  for (;;) between();
}
