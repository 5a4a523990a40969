#pragma once

#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/unique_fd.h"

namespace profd::test {

using Argv = std::vector<std::string>;

Argv operator+(Argv first, const Argv& second);

struct Outcome {
  int status = -1;  // The exit status, or 128 plus the signal.
  std::string out;
  std::string err;
};

// A process in its own group, with its output collected. The group dies with this object.
class Child {
 public:
  explicit Child(const Argv& argv, const std::string& directory = "");
  Child(const Child&) = delete;
  ~Child();

  int pid() const { return pid_; }
  void Signal(int signal) const;
  bool Running();
  Outcome Wait(Nanos limit = 200 * kSecond);  // Kills it at the limit.

  // What it has written so far.
  std::string out() const;
  std::string err() const;
  bool AwaitOutput(const std::string& text) const;

 private:
  UniqueFd out_;
  UniqueFd err_;
  int pid_ = -1;
  int status_ = -1;
};

Outcome RunCommand(const Argv& argv, const std::string& directory = "");

// The standard output of a command that must succeed.
std::string OutputOf(const Argv& argv, const std::string& directory = "");

}  // namespace profd::test
