#pragma once

#include <algorithm>
#include <csignal>
#include <set>

#include "lib/base/text.h"
#include "support/check.h"
#include "support/complaint.h"
#include "support/daemon.h"
#include "support/perf_script.h"

namespace profd::test {

// A run of workloads/recording/life.c that has reached its first "wait" step.
class Life {
 public:
  explicit Life(const Argv& steps, const std::string& program = WorkloadPath("life"))
      : child_(Argv{program} + steps) {
    if (!child_.AwaitOutput("\n")) throw std::runtime_error("no start: " + child_.err());
    pid_ = std::stoi(child_.out().substr(std::string("waiting ").size()));
  }

  int pid() const { return pid_; }
  Child& child() { return child_; }
  void Go() const { kill(pid_, SIGUSR1); }
  void Finish() {
    Go();
    const Outcome outcome = child_.Wait();
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

 private:
  Child child_;
  int pid_ = 0;
};

// However long the test has taken.
inline std::string SnapshotOfAll(const Daemon& daemon, const Argv& filter = {}) {
  return daemon.Snapshot(Argv{"--last", "10m"} + filter);
}

inline bool InSystemLibrary(const ScriptFrame& frame) {
  const std::string_view name = BaseName(frame.binary);
  return name.starts_with("libc.") || name.starts_with("ld-linux") ||
         name.starts_with("libgcc_s") || name == "[vdso]";
}

// "comm binary function" for each sample in a program's own hot function, and for any other that
// ran in user mode in no known binary. Runs of equal lines become one.
inline std::vector<std::string> Phases(const std::vector<ScriptSample>& samples, int pid) {
  std::vector<std::string> phases;
  for (const ScriptSample& sample : SamplesOf(samples, pid)) {
    if (!sample.InUserMode()) continue;
    const ScriptFrame& leaf = sample.frames[0];
    if (leaf.symbol.find("hot_") == std::string::npos && leaf.binary != "[unknown]") continue;
    const std::string phase = sample.comm + " " + leaf.binary + " " + leaf.symbol;
    if (phases.empty() || phases.back() != phase) phases.push_back(phase);
  }
  return phases;
}

inline std::string Phase(const std::string& comm, const std::string& program) {
  const std::string name(BaseName(program));
  return comm + " " + (program.starts_with('/') ? program : WorkloadPath(program)) + " " +
         (name.starts_with("fixed_") ? "fixed_hot_" + name.substr(name.size() - 1) : "hot_life");
}

}  // namespace profd::test
