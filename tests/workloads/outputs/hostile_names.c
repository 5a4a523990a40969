// Uses some CPU time in threads and a function whose names mean something to one format or another.
#include <pthread.h>
#include <sys/prctl.h>

#include "burn.h"

void hostile(double ms) __asm__("\"</script><img src=x onerror=alert(1)>;f 1\"");
DEFINE_BURNER(hostile)

static void* run(void* name) {
  prctl(PR_SET_NAME, name);
  hostile(60);
  return NULL;
}

int main(void) {
  static char names[][16] = {"[a b]", "a;b", "x) R 1 (", "", "x 5\ny", "\x1b[2J", "\xff\"\\"};
  prctl(PR_SET_NAME, "</script><!--\x1b");
  for (size_t i = 0; i < sizeof names / sizeof *names; ++i) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, names[i]) != 0) return 1;
    pthread_join(thread, NULL);
  }
  hostile(60);
  return 0;
}
