// A release's bin/PROGRAM. It runs lib/profd/PROGRAM on the newer of two glibcs, the host's or the
// bundled one. glibc loads the host's modules for users, groups and host names, and those need a
// glibc that is at least as new as the host's.
//
// It is linked statically, and passes on the environment, signals and open files as they are.
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#if defined(__x86_64__)
#define HOST_LOADER "/lib64/ld-linux-x86-64.so.2"
#elif defined(__aarch64__)
#define HOST_LOADER "/lib/ld-linux-aarch64.so.1"
#else
#error "Name this architecture's loader."
#endif

static _Noreturn void fail(const char* action, const char* path) {
  fprintf(stderr, PROGRAM ": cannot %s %s: %s\n", action, path, strerror(errno));
  _exit(1);
}

// Leaves the text empty if the host has no glibc. One before 2.33 answers with an error.
static void ask_loader_for_version(char* text, size_t size) {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) fail("ask", HOST_LOADER);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, ends[1], STDERR_FILENO);
  char* arguments[] = {HOST_LOADER, "--version", NULL};
  char* environment[] = {NULL};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, HOST_LOADER, &files, NULL, arguments, environment);
  close(ends[1]);
  if (error == 0) {
    waitpid(pid, NULL, 0);
    if (read(ends[0], text, size - 1) < 0) fail("ask", HOST_LOADER);
  } else if (error != ENOENT) {
    errno = error;
    fail("run", HOST_LOADER);
  }
  close(ends[0]);
}

static bool host_glibc_will_do(void) {
  static const char kLead[] = "release version ";
  char text[512] = "";
  ask_loader_for_version(text, sizeof text);
  const char* lead = strstr(text, kLead);
  return lead != NULL && strverscmp(lead + strlen(kLead), gnu_get_libc_version()) >= 0;
}

static char* path_in_release(const char* path) {
  char top[PATH_MAX] = "";
  if (readlink("/proc/self/exe", top, sizeof top - 1) < 0) fail("read", "/proc/self/exe");
  for (int level = 0; level < 2; ++level) {
    char* slash = strrchr(top, '/');
    if (slash != NULL) *slash = '\0';
  }
  char* whole = NULL;
  if (asprintf(&whole, "%s/%s", top, path) < 0) fail("find", path);
  return whole;
}

static _Noreturn void run(const char* program, char** arguments) {
  execv(program, arguments);
  fail("run", program);
}

int main(int argc, char** argv) {
  char* program = path_in_release("lib/profd/" PROGRAM);
  if (host_glibc_will_do()) run(program, argv);

  // The kernel names a process after the file that it runs, so the loader has a link for each name.
  char* loader = path_in_release("lib/profd/glibc/as/" PROGRAM);
  char* options[] = {loader, "--library-path", "$ORIGIN/glibc", "--argv0", argv[0], program};
  const size_t count = sizeof options / sizeof *options;
  char** arguments = calloc(count + argc, sizeof *arguments);
  if (arguments == NULL) fail("run", program);
  memcpy(arguments, options, sizeof options);
  memcpy(arguments + count, argv + 1, argc * sizeof *argv);
  run(loader, arguments);
}
