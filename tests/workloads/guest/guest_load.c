// Loads for the cases in tests/vm. MS is CPU time in milliseconds.
//   guest_load hash ALGORITHM MS   hashes in the kernel module of that algorithm
//   guest_load bpf NAME MS         loads a BPF program, says "ready", awaits SIGUSR1 and runs it
//   guest_load udp MS              sends datagrams to itself over loopback
//   guest_load jit NAME MS         runs generated code that its perf map calls NAME
//   guest_load hold TID            says "ready" once that one thread is stopped, until it dies
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <err.h>
#include <linux/bpf.h>
#include <linux/if_alg.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "burn.h"

#define FOR_CPU_TIME(ms) for (double end = thread_cpu_ms() + (ms); thread_cpu_ms() < end;)

static int must(long result, const char* what) {
  if (result < 0) {
    err(1, "%s", what);
  }
  return (int)result;
}

static void say_ready(void) {
  puts("ready");
  fflush(stdout);
}

static void hash(const char* algorithm, double ms) {
  static char data[1 << 16];
  struct sockaddr_alg address = {.salg_family = AF_ALG, .salg_type = "hash"};
  snprintf((char*)address.salg_name, sizeof address.salg_name, "%s", algorithm);
  int transform = must(socket(AF_ALG, SOCK_SEQPACKET, 0), "socket");
  must(bind(transform, (struct sockaddr*)&address, sizeof address), algorithm);
  int operation = must(accept(transform, NULL, NULL), "accept");
  FOR_CPU_TIME(ms) { must(write(operation, data, sizeof data), "write"); }
}

static void run_bpf(const char* name, double ms) {
  enum { kLength = 2000 };
  static struct bpf_insn code[kLength];
  code[0] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = 1};
  for (int i = 1; i < kLength - 1; i++) {
    code[i] = (struct bpf_insn){.code = BPF_ALU64 | BPF_MUL | BPF_K, .imm = 3 + i};
  }
  code[kLength - 1] = (struct bpf_insn){.code = BPF_JMP | BPF_EXIT};

  static union bpf_attr load;
  load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
  load.insn_cnt = kLength;
  load.insns = (uintptr_t)code;
  load.license = (uintptr_t)"GPL";
  snprintf(load.prog_name, sizeof load.prog_name, "%s", name);
  static char packet[64];
  static union bpf_attr run;
  run.test.prog_fd = must(syscall(SYS_bpf, BPF_PROG_LOAD, &load, sizeof load), "BPF_PROG_LOAD");
  run.test.data_in = (uintptr_t)packet;
  run.test.data_size_in = sizeof packet;
  run.test.repeat = 1000;

  sigset_t go;
  sigemptyset(&go);
  sigaddset(&go, SIGUSR1);
  sigprocmask(SIG_BLOCK, &go, NULL);
  say_ready();
  sigwaitinfo(&go, NULL);
  FOR_CPU_TIME(ms) {
    must(syscall(SYS_bpf, BPF_PROG_TEST_RUN, &run, sizeof run), "BPF_PROG_TEST_RUN");
  }
}

static void udp(double ms) {
  static char data[1400];
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  int fd = must(socket(AF_INET, SOCK_DGRAM, 0), "socket");
  must(bind(fd, (struct sockaddr*)&address, size), "bind");
  must(getsockname(fd, (struct sockaddr*)&address, &size), "getsockname");
  must(connect(fd, (struct sockaddr*)&address, size), "connect");
  FOR_CPU_TIME(ms) {
    for (int i = 0; i < 100; i++) {
      must(write(fd, data, sizeof data), "write");
    }
  }
}

static void jit(const char* name, double ms) {
  // again: dec %rdi; jnz again; ret
  static const unsigned char kCountDown[] = {0x48, 0xff, 0xcf, 0x75, 0xfb, 0xc3};
  void* code =
      mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (code == MAP_FAILED) {
    err(1, "mmap");
  }
  memcpy(code, kCountDown, sizeof kCountDown);
  char path[64];
  snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
  FILE* map = fopen(path, "w");
  if (map == NULL) {
    err(1, "%s", path);
  }
  fprintf(map, "%lx %zx %s\n", (unsigned long)code, sizeof kCountDown, name);
  fclose(map);
  FOR_CPU_TIME(ms) { ((void (*)(long))code)(1000000); }
}

static void hold(pid_t tid) {
  must(ptrace(PTRACE_SEIZE, tid, NULL, NULL), "PTRACE_SEIZE");
  must(ptrace(PTRACE_INTERRUPT, tid, NULL, NULL), "PTRACE_INTERRUPT");
  must(waitpid(tid, NULL, __WALL), "waitpid");
  say_ready();
  must(waitpid(tid, NULL, __WALL), "waitpid");
}

int main(int argc, char** argv) {
  const char* load = argc > 1 ? argv[1] : "";
  double last = strtod(argv[argc - 1], NULL);
  if (argc == 4 && strcmp(load, "hash") == 0) {
    hash(argv[2], last);
  } else if (argc == 4 && strcmp(load, "bpf") == 0) {
    run_bpf(argv[2], last);
  } else if (argc == 3 && strcmp(load, "udp") == 0) {
    udp(last);
  } else if (argc == 4 && strcmp(load, "jit") == 0) {
    jit(argv[2], last);
  } else if (argc == 3 && strcmp(load, "hold") == 0) {
    hold((pid_t)last);
  } else {
    errx(2, "usage: see guest_load.c");
  }
  return 0;
}
