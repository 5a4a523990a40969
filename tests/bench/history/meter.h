#pragma once

#include <algorithm>
#include <ctime>
#include <fstream>
#include <string>

#include "lib/base/file.h"
#include "lib/base/units.h"
#include "support/check.h"
#include "support/child.h"

namespace profd::test {

inline const Argv kLeastRecording = {"sampling.frequency=1", "sampling.stacks=none"};

inline double MedianSeconds(const Argv& command, const std::string& directory = "") {
  constexpr int kRounds = 5;
  std::vector<Nanos> times;
  for (int round = 0; round < kRounds; ++round) {
    const Nanos began = MonotonicNow();
    const Outcome outcome = Child(command, directory).Wait(kHour);
    if (outcome.status != 0) throw std::runtime_error(outcome.err);
    times.push_back(MonotonicNow() - began);
  }
  std::ranges::sort(times);
  return ToSeconds(times[kRounds / 2]);
}

struct Cost {
  double cpu_seconds = 0;
  uint64_t peak_bytes = 0;
};

// What a process has used since its start or a Reset. Its memory is counted in all, not as a rise.
class Meter {
 public:
  explicit Meter(int pid) : proc_("/proc/" + std::to_string(pid)) {
    clock_getcpuclockid(pid, &clock_);
  }

  void Reset() {
    std::ofstream(proc_ + "/clear_refs") << "5";  // Resets the peak.
    before_ += Read().cpu_seconds;
  }

  Cost Read() const {
    timespec used{};
    clock_gettime(clock_, &used);
    const std::string status = Must(ReadFile(proc_ + "/status"));
    return {ToSeconds(used.tv_sec * kSecond + used.tv_nsec) - before_,
            std::stoull(status.substr(status.find("VmHWM:") + 6)) * kKiB};
  }

 private:
  std::string proc_;
  clockid_t clock_ = 0;
  double before_ = 0;
};

}  // namespace profd::test
