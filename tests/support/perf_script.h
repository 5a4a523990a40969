// Reads perf.data files with stock perf.
#pragma once

#include <string>
#include <vector>

#include "support/child.h"

namespace profd::test {

struct ScriptFrame {
  uint64_t address = 0;
  std::string symbol;  // "[unknown]" if it has none.
  std::string binary;
};

struct ScriptSample {
  std::string comm;
  int pid = 0;
  int tid = 0;
  int cpu = 0;
  Nanos time = 0;
  uint64_t period = 0;
  std::string event;
  std::vector<ScriptFrame> frames;  // Leaf first.

  bool InUserMode() const { return !frames.empty() && frames[0].address >> 63 == 0; }
  bool HasSymbol(const std::string& symbol) const;
};

// perf's command line with HOME beside the file, where Daemon's profctl keeps its build-id cache.
Argv Perf(const std::string& file, const Argv& arguments);

// The samples of a file with call chains. `arguments` go to `perf script`.
std::vector<ScriptSample> PerfScript(const std::string& file, const Argv& arguments = {});

std::vector<ScriptSample> SamplesOf(const std::vector<ScriptSample>& samples, int pid);

}  // namespace profd::test
