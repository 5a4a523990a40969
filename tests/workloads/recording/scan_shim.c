// Preloaded into profd, to hold its scan of /proc at one process.
//   SHIM_HOLD_AT   the directory whose opening is held
//   SHIM_FILE      is created when that happens; the scan goes on when it has been removed
//   SHIM_LATE      if set, also keeps the tracking events disabled until sampling is enabled
#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

DIR* opendir(const char* path) {
  static int held;
  const char* wanted = getenv("SHIM_HOLD_AT");
  const char* file = getenv("SHIM_FILE");
  if (wanted != NULL && file != NULL && strcmp(path, wanted) == 0 && held++ == 0) {
    usleep(300000);  // Lets the other readers finish with the processes before it.
    close(open(file, O_CREAT | O_WRONLY, 0600));
    while (access(file, F_OK) == 0) usleep(10000);
  }
  return ((DIR * (*)(const char*)) dlsym(RTLD_NEXT, "opendir"))(path);
}

int ioctl(int fd, unsigned long request, ...) {
  static int tracking[4096];
  static int count;
  va_list arguments;
  va_start(arguments, request);
  void* argument = va_arg(arguments, void*);
  va_end(arguments);
  if (request == PERF_EVENT_IOC_ENABLE && getenv("SHIM_LATE") != NULL) {
    // The first event to be enabled on each CPU is the tracking event.
    if (count < sysconf(_SC_NPROCESSORS_ONLN)) {
      tracking[count++] = fd;
      return 0;
    }
    for (int i = 0; i < count; ++i) syscall(SYS_ioctl, tracking[i], request, 0);
  }
  return (int)syscall(SYS_ioctl, fd, request, argument);
}
