// huge_text MODE: replaces a huge page of its own code with anonymous memory. It prints "waiting
// PID" and sleeps until SIGUSR1 before that, after it, and after burning CPU in that page.
//   copy      the memory is a copy of the code
//   moved     the same, but it is made elsewhere and put in place with mremap
//   other     it holds other code, where hot_huge was
//   writable  it is a copy that the program could change at any time
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "burn.h"

enum { kHugePage = 2 << 20 };

// It counts down without a frame pointer, so that only the file's rules lead to its caller.
void hot_huge(long count);
__asm__(
    ".pushsection .text.huge,\"ax\"\n"
    ".p2align 21\n"
    ".type hot_huge, @function\n"
    "hot_huge: .cfi_startproc\n"
    "  push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"
    "  xor %ebp, %ebp\n"
    "1: sub $1, %rdi; jnz 1b\n"
    "  pop %rbp; .cfi_def_cfa_offset 8\n"
    "  ret; .cfi_endproc\n"
    ".size hot_huge, . - hot_huge\n"
    ".p2align 21\n"
    ".popsection");

static void await_signal(void) {
  sigset_t go;
  sigemptyset(&go);
  sigaddset(&go, SIGUSR1);
  sigprocmask(SIG_BLOCK, &go, NULL);
  dprintf(1, "waiting %d\n", getpid());
  while (sigwaitinfo(&go, NULL) < 0) {
  }
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  char* const text = (char*)hot_huge;
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
  char* const copy = mmap(NULL, kHugePage, PROT_READ | PROT_WRITE, flags, -1, 0);
  await_signal();
  memcpy(copy, text, kHugePage);
  if (!strcmp(argv[1], "other")) memcpy(copy, "\x48\xff\xcf\x75\xfb\xc3", 6);  // dec, jnz, ret
  if (!strcmp(argv[1], "moved")) {
    mprotect(copy, kHugePage, PROT_READ | PROT_EXEC);
    if (mremap(copy, kHugePage, kHugePage, MREMAP_MAYMOVE | MREMAP_FIXED, text) != text) return 1;
  } else {
    const int all = PROT_READ | PROT_WRITE | PROT_EXEC;
    if (mmap(text, kHugePage, all, flags | MAP_FIXED, -1, 0) != text) return 1;
    madvise(text, kHugePage, MADV_HUGEPAGE);
    memcpy(text, copy, kHugePage);
    if (strcmp(argv[1], "writable") != 0) mprotect(text, kHugePage, PROT_READ | PROT_EXEC);
  }
  await_signal();
  for (const double end = thread_cpu_ms() + 200; thread_cpu_ms() < end;) hot_huge(1000000);
  await_signal();
  return 0;
}
