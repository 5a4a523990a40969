// Spins under 120 frames for a minute, so that few samples make a large file.
#include "burn.h"

DEFINE_BURNER(summit)

__attribute__((noinline)) void climb(int frames) {
  if (frames > 0) {
    climb(frames - 1);
  } else {
    summit(60000);
  }
  __asm__ volatile("");  // Keeps the call from becoming a jump.
}

int main(void) {
  climb(120);
  return 0;
}
