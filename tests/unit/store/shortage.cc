// Replaces libc's open and opendir in the whole test program.
#undef _FORTIFY_SOURCE
#include "unit/store/shortage.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdarg>
#include <mutex>
#include <string_view>

namespace profd::test {
namespace {

struct Plan {
  std::mutex mutex;
  std::string directory;
  int countdown = -1;
};

Plan& ThePlan() {
  static Plan* const plan = new Plan;  // Files are still opened while the program ends.
  return *plan;
}

bool Strikes(std::string_view path) {
  Plan& plan = ThePlan();
  const std::lock_guard lock(plan.mutex);
  return plan.countdown >= 0 && path.starts_with(plan.directory) && plan.countdown-- == 0;
}

int OpenUnlessStruck(const char* path, int flags, unsigned mode) {
  if (!Strikes(path)) return static_cast<int>(syscall(SYS_openat, AT_FDCWD, path, flags, mode));
  errno = EMFILE;
  return -1;
}

}  // namespace

Shortage::Shortage(const std::string& directory, int nth) {
  const std::lock_guard lock(ThePlan().mutex);
  ThePlan().directory = directory;
  ThePlan().countdown = nth;
}

Shortage::~Shortage() {
  const std::lock_guard lock(ThePlan().mutex);
  ThePlan().countdown = -1;
}

bool Shortage::struck() const {
  const std::lock_guard lock(ThePlan().mutex);
  return ThePlan().countdown < 0;
}

}  // namespace profd::test

extern "C" int open(const char* path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  const bool creates = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const unsigned mode = creates ? va_arg(rest, unsigned) : 0;
  va_end(rest);
  return profd::test::OpenUnlessStruck(path, flags, mode);
}

extern "C" [[gnu::alias("open")]] int open64(const char* path, int flags, ...);

extern "C" DIR* opendir(const char* path) {
  const int fd = open(path, O_RDONLY | O_NONBLOCK | O_DIRECTORY | O_CLOEXEC);
  return fd < 0 ? nullptr : fdopendir(fd);
}
