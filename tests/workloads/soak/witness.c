// The soak test makes numbered copies of this, each with its own build ID and with its number in
// place of the zeros in hot_000000.
//   as a program   witness TURNS [PROGRAM TURNS]...   spins, and then execs the next
//   as a library   work(TURNS)
#include <sys/syscall.h>

static __attribute__((noinline)) void hot_000000(long turns) {
  for (volatile long i = 0; i < turns; i = i + 1) {
  }
}

#ifdef PROGRAM

// Enough functions that a few hundred copies fill a small symbol store.
__asm__(
    ".pushsection .text\n"
    ".macro filler\n"
    ".type filler_\\@, @function\n"
    "filler_\\@: ret\n"
    ".size filler_\\@, 1\n"
    ".endm\n"
    ".rept 4000\n filler\n .endr\n"
    ".globl _start\n"
    ".type _start, @function\n"
    "_start: .cfi_startproc\n .cfi_undefined rip\n"
    "mov %rsp, %rdi\n call begin\n"
    ".cfi_endproc\n"
    ".size _start, . - _start\n"
    ".popsection\n");

static void system_call(long number, long first, long second) {
  __asm__ volatile("syscall"
                   : "+a"(number)
                   : "D"(first), "S"(second), "d"(0L)
                   : "rcx", "r11", "memory");
}

// Without libc, since a million of these are run.
void begin(char** stack) {
  char** argv = stack + 1;
  long turns = 0;
  for (const char* digit = argv[1]; *digit != 0; ++digit) turns = turns * 10 + *digit - '0';
  hot_000000(turns);
  if (argv[2] != 0) system_call(SYS_execve, (long)argv[2], (long)(argv + 2));
  system_call(SYS_exit, argv[2] != 0, 0);
}

#else

void work(long turns) { hot_000000(turns); }

#endif
