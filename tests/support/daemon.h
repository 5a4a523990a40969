#pragma once

#include <memory>
#include <string>

#include "support/child.h"
#include "support/paths.h"

namespace profd::test {

// The real profd, recording, on a private socket and state directory.
class Daemon {
 public:
  // Each setting is KEY=VALUE. The defaults here are 999 Hz and no cost limit.
  // Each of `environment` is NAME=VALUE.
  explicit Daemon(const Argv& settings = {}, Argv environment = {});
  ~Daemon();

  // Starts it again, on the same state, after Stop.
  void Start(const Argv& settings = {});
  Outcome Stop(int signal);
  // Under TSan, a new daemon reads its own libraries and the kernel's symbols for seconds. Samples
  // that wait behind those overflow their 16 MiB, and lose their callers or their names.
  void AwaitInstrumentedStart() const;

  Child& process() { return *process_; }
  const TempDir& dir() const { return dir_; }
  std::string socket() const { return dir_ / "profd.sock"; }
  std::string state_dir() const { return dir_ / "state"; }
  std::string config_file() const { return dir_ / "profd.toml"; }  // Empty at first.

  // profctl's command line for this daemon, with HOME in dir() so that caches stay private.
  Argv Profctl(const Argv& arguments) const;
  Outcome Ctl(const Argv& arguments) const { return RunCommand(Profctl(arguments), dir_.path()); }

  // Runs `profctl snapshot -o FILE ARGUMENTS`, which must succeed, and returns the path.
  std::string Snapshot(const Argv& arguments, const std::string& file = "snapshot.data") const;

  // A jq expression over `status --json`, as text and as a number.
  std::string StatusText(const std::string& expression) const;
  double StatusNumber(const std::string& expression) const;

 private:
  Argv environment_;
  TempDir dir_;
  std::unique_ptr<Child> process_;
};

}  // namespace profd::test
