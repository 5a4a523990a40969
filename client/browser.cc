#include "client/browser.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <thread>

namespace profd::client {
namespace {

std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

std::optional<std::string> FindBrowser() {
  // By custom it may be a list.
  const std::string named = Variable("BROWSER");
  if (!named.empty()) return named.substr(0, named.find(':'));
  const bool has_desktop = !Variable("DISPLAY").empty() || !Variable("WAYLAND_DISPLAY").empty();
  if (!has_desktop || geteuid() == 0) return std::nullopt;
  return "xdg-open";
}

void StartBrowser(const std::string& program, const std::string& address, Console& console) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (int fd = 0; fd <= STDERR_FILENO; ++fd)
    posix_spawn_file_actions_addopen(&files, fd, "/dev/null", O_RDWR, 0);
  // In a session of its own, it does not get the Ctrl-C that ends this process.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  std::array words = {program, address};
  const std::array<char*, 3> argv = {words[0].data(), words[1].data(), nullptr};
  pid_t pid = 0;
  const int error = posix_spawnp(&pid, argv[0], &files, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    return console.Warn(SystemError("cannot start " + program, error).message +
                        "; open the address yourself");
  }
  std::thread([pid, program, &console] {
    int status = 0;
    if (waitpid(pid, &status, 0) == pid && status != 0)
      console.Warn(fmt::format("{} failed; open the address yourself", program));
  }).detach();
}

}  // namespace profd::client
