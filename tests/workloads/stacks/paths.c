// paths MODE MILLISECONDS: uses that much CPU time at the end of a known call path.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "burn.h"

#ifdef __clang__
#define FRAME __attribute__((noinline))
#else
#define FRAME __attribute__((noipa))
#endif
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")
#define UNTIL_SPENT for (const double end = thread_cpu_ms() + budget_ms; thread_cpu_ms() < end;)

// <search.h> has a `leaf` of its own.
void* lfind(const void*, const void*, size_t*, size_t, int (*)(const void*, const void*));

static double budget_ms;
static volatile sig_atomic_t handled;

FRAME void leaf(void) {
  UNTIL_SPENT {
    for (volatile int i = 0; i < 50000; i = i + 1) {
    }
  }
}

// Frames of each shape: fixed, of variable size, and realigned.
FRAME int compare(const void* a, const void* b) {
  leaf();
  return a != b;
}
FRAME void realigned(size_t size) {
  _Alignas(256) char aligned[256];
  char variable[size];
  size_t count = 1;
  KEEP(variable);
  KEEP(lfind(aligned, aligned, &count, 1, compare));
}
FRAME void variable(size_t size) {
  char bytes[size];
  realigned(size);
  KEEP(bytes);
}
FRAME void plain(void) { variable(100); }

FRAME void on_signal(int number) {
  leaf();
  handled = number;
}
FRAME void await_signal(int flags) {
  const struct sigaction action = {.sa_handler = on_signal, .sa_flags = flags};
  sigaction(SIGVTALRM, &action, NULL);
  // This timer fires on a tick that finds the thread in user mode, and so in the loop.
  setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {0, 10000}}, NULL);
  while (!handled) {
  }
}
FRAME void signalled(void) { await_signal(0); }
FRAME void alternate(void) {
  static char stack[1 << 16];
  sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
  await_signal(SA_ONSTACK);
}

FRAME void* thread_main(void* argument) {
  leaf();
  return argument;
}
FRAME void threaded(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, thread_main, NULL);
  pthread_join(thread, NULL);
}

FRAME void coroutine_main(void) { leaf(); }
FRAME void coroutine(void) {
  static char stack[1 << 16];
  ucontext_t outer, inner;
  getcontext(&inner);
  inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
  inner.uc_link = &outer;
  makecontext(&inner, coroutine_main, 0);
  swapcontext(&outer, &inner);
}

FRAME void vdso(void) {
  struct timespec now;
  UNTIL_SPENT {
    for (int i = 0; i < 5000; ++i) clock_gettime(CLOCK_MONOTONIC, &now);
  }
}

FRAME void library(void) {
  UNTIL_SPENT {
    for (long i = 0; i < 5000; ++i) KEEP(labs(i));
  }
}

FRAME void kernel(void) {
  UNTIL_SPENT {
    for (int i = 0; i < 500; ++i) getppid();
  }
}

FRAME void* nothing(void* argument) { return argument; }
FRAME void spawning(void) {
  UNTIL_SPENT {
    pthread_t thread;
    pthread_create(&thread, NULL, nothing, NULL);
    pthread_join(thread, NULL);
    if (vfork() == 0) _exit(0);  // NOLINT
    wait(NULL);
  }
}

// Two generated functions that keep a frame pointer. The first calls the second, which calls its
// argument.
#ifdef __aarch64__
static const unsigned kGenerated[] = {0xa9bf7bfd, 0x910003fd, 0x94000003, 0xa8c17bfd, 0xd65f03c0,
                                      0xa9bb7bfd, 0x910003fd, 0xd63f0000, 0xa8c57bfd, 0xd65f03c0};
#else
static const unsigned char kGenerated[] = {0x55, 0x48, 0x89, 0xe5, 0xe8, 2,    0,    0,
                                           0,    0x5d, 0xc3, 0x55, 0x48, 0x89, 0xe5, 0x48,
                                           0x83, 0xec, 0x40, 0xff, 0xd7, 0xc9, 0xc3};
#endif
FRAME void enter_generated(void* code) { ((void (*)(void (*)(void)))code)(leaf); }
FRAME void jit(void) {
  void* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  memcpy(code, kGenerated, sizeof kGenerated);
  mprotect(code, 4096, PROT_READ | PROT_EXEC);
  enter_generated(code);
}
FRAME void memfd(void) {
  const int fd = memfd_create("jit", 0);
  if (write(fd, kGenerated, sizeof kGenerated) < 0) abort();
  enter_generated(mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0));
}

// Assembly without CFI. One keeps a frame pointer; the other points it at its argument.
void bare(void);
void misleading(const void* record);
#ifdef __aarch64__
__asm__(
    ".text\n"
    ".type bare, @function\n"
    "bare: stp x29, x30, [sp, -48]!; mov x29, sp; bl leaf; ldp x29, x30, [sp], 48; ret\n"
    ".size bare, . - bare\n"
    ".type misleading, @function\n"
    "misleading: stp x29, x30, [sp, -16]!; mov x29, x0; bl leaf; ldp x29, x30, [sp], 16; ret\n"
    ".size misleading, . - misleading\n");
#else
__asm__(
    ".text\n"
    ".type bare, @function\n"
    "bare: push %rbp; mov %rsp, %rbp; call leaf; pop %rbp; ret\n"
    ".size bare, . - bare\n"
    ".type misleading, @function\n"
    "misleading: push %rbp; mov %rdi, %rbp; call leaf; pop %rbp; ret\n"
    ".size misleading, . - misleading\n");
#endif
FRAME void assembly(void) { bare(); }
FRAME void decoy(void) {
  const char* record[32] = {NULL, (const char*)plain + 5};  // As if `plain` had been the caller.
  misleading(record);
}

FRAME void descend(int levels) {
  char bytes[1000];
  KEEP(bytes);
  levels > 1 ? descend(levels - 1) : leaf();
}
FRAME void deep(void) { descend(60); }

FRAME void recurse(int levels) { levels > 1 ? recurse(levels - 1) : leaf(); }
FRAME void endless(void) { recurse(1500); }

int main(int argc, char** argv) {
#define MODE(name) {#name, name}
  static const struct {
    const char* name;
    void (*run)(void);
  } modes[] = {MODE(plain),    MODE(signalled), MODE(alternate), MODE(threaded), MODE(vdso),
               MODE(library),  MODE(kernel),    MODE(spawning),  MODE(jit),      MODE(memfd),
               MODE(assembly), MODE(decoy),     MODE(deep),      MODE(endless),  MODE(coroutine)};
  for (size_t i = 0; argc >= 3 && i < sizeof modes / sizeof *modes; ++i) {
    if (strcmp(argv[1], modes[i].name) != 0) continue;
    budget_ms = strtod(argv[2], NULL);
    puts("ready");
    fflush(stdout);
    if (argc > 3) raise(SIGSTOP);  // With a third argument, it waits for SIGCONT.
    modes[i].run();
    return 0;
  }
  return 2;
}
