// A library with each kind of symbol. It is read, and never run.
#include <stdlib.h>

__attribute__((noinline)) static int hidden_helper(const char* text) {
  return getenv(text) != NULL ? rand() : 7;
}

int exported_function(const char* text) { return hidden_helper(text) + 1; }
int __internal_alias(const char* text) __attribute__((alias("exported_function")));
int a_longer_but_weak_alias(const char* text) __attribute__((weak, alias("exported_function")));

int cxx(int x) __asm__("_ZN4shop6BasketIiE5totalEv");
int cxx(int x) { return x * 3; }

int rust_legacy(int x) __asm__("_ZN4shop6basket5total17h0123456789abcdefE");
int rust_legacy(int x) { return x * 5; }

int rust_v0(int x) __asm__("_RNvNtCs1234_4shop4till4open");
int rust_v0(int x) { return x * 9; }

__asm__(".pushsection .text\nlabel_without_size:\nnop\nnop\nnop\nnop\n.popsection");
