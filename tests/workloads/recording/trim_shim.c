// Preloaded into profd. While the file $SHIM_FILE exists, trimming the heap stalls, as it does
// behind a thread that ran out of memory inside malloc. The one trim before recording goes through.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

int malloc_trim(size_t pad) {
  (void)pad;
  char thread[16] = "";
  prctl(PR_GET_NAME, thread);
  const char* file = getenv("SHIM_FILE");
  if (file == NULL || strcmp(thread, "profd-record") == 0) return 0;
  dprintf(2, "a trim has stalled\n");
  while (access(file, F_OK) == 0) usleep(10000);
  return 0;
}
