// steps MODE: a short run between two breakpoints, for a test to step through. The test compiles
// and links it, with frames.S if it defines WITH_ASSEMBLY.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#ifdef __aarch64__
#define BREAKPOINT ""  // The whole program is stepped through.
#else
#define BREAKPOINT "int3"
#endif
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

void in_each_register(void);
void in_a_saved_scratch_register(void);
void in_a_clobbered_register(void);
void with_rbp_in_a_register(void);
void with_rbp_saved_from_rsp(void);
void with_return_address_in_a_register(void);

// Each twice, since the first call of a lazy stub takes another way.
FRAME void stubs(const char* text) {
  for (int i = 0; i < 2; ++i) {
    KEEP(strlen(text));
    KEEP(strchr(text, 'x'));
    KEEP(labs(i));
    KEEP(abs(i));
  }
  KEEP(abs);  // Taking its address moves a stub to .plt.got.
}

FRAME void nothing(void) {}

// GCC keeps the CFA in r10 at both ends of this.
FRAME void realigned(size_t size) {
  _Alignas(256) char aligned[256];
  char variable[size];
  KEEP(variable);
  KEEP(aligned);
  nothing();
}

#ifdef WITH_ASSEMBLY
// Its own CFA is in rbp, so a callee's rules must give that back.
FRAME void registers(size_t size) {
  char variable[size];
  KEEP(variable);
  in_each_register();
  in_a_saved_scratch_register();
  with_rbp_in_a_register();
  with_rbp_saved_from_rsp();
  with_return_address_in_a_register();
  realigned(size);
}
#endif

static int compare(const void* a, const void* b) { return *(const char*)a - *(const char*)b; }

// Switches, a callback, assembly, a system call and frames of variable size.
FRAME void library(void) {
  char text[64];
  snprintf(text, sizeof text, "%s %5d %f %x", "text", 42, 1.5, 255);
  qsort(text, 8, 1, compare);
  char* copy = strdup(text);
  KEEP(strtod("1.25e3", NULL) > 0);
  KEEP(write(-1, copy, 1));
  free(copy);
}

// Its frame record is what a wrong rbp would lead to.
FRAME void run(const char* mode, size_t size) {
  char variable[size];
  KEEP(variable);
  if (mode[0] == 's') stubs(mode);
  if (mode[0] == 'l') library();
#ifdef WITH_ASSEMBLY
  if (mode[0] == 'r') registers(size);
  if (mode[0] == 'c') in_a_clobbered_register();
#endif
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  __asm__ volatile(BREAKPOINT : : : "memory");
  run(argv[1], 100);
  __asm__ volatile(BREAKPOINT : : : "memory");
  return 0;
}
