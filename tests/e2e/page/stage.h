// A real daemon with `profctl ui` in front of it, and checks that drive a browser.
#pragma once

#include "support/daemon.h"
#include "support/scene.h"

namespace profd::test {

inline constexpr Nanos kStagedLength = kMinute;

// A minute of a shop's host. stage.cc says what happens when.
void PlayShop(Scene& scene);

// Restarts the daemon with a scene in its history, as an earlier boot that began at a whole minute.
// With more minutes, the scene repeats. Returns profctl's options for the first.
Argv Stage(Daemon& daemon, const std::function<void(Scene&)>& play, int minutes = 1);

class Ui {
 public:
  explicit Ui(const Argv& command);
  Ui(const Daemon& daemon, const Argv& options)
      : Ui(daemon.Profctl(Argv{"ui", "--no-browser"} + options)) {}

  Child& process() { return process_; }
  const std::string& address() const { return address_; }
  std::string origin() const { return address_.substr(0, address_.find("/?")); }
  std::string token() const { return address_.substr(address_.find('=') + 1, 32); }

 private:
  Child process_;
  std::string address_;
};

// The command line of one check of a file in this folder.
Argv CheckCommand(const std::string& file, const std::string& check, const std::string& page,
                  const Daemon& daemon);

}  // namespace profd::test
