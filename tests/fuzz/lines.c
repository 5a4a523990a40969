// A seed for the fuzzer of ELF files.
__asm__(
    ".globl begin; .type begin, @function; begin: xor %rbp,%rbp; mov %rsp,%rdi;"
    "lea begin_data(%rip),%rsi; and $-16,%rsp; call local; begin_data: hlt");

static inline int inner(const volatile int* value) { return *value * *value; }

__attribute__((used, noinline)) static int local(const volatile int* value) {
  int sum = 0;
  while (*value != 0) sum += inner(value);
  return sum;
}

int outer(const volatile int* value) { return local(value) + inner(value); }
