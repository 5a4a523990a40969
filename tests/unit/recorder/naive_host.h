// A random host that remembers everything, in the simplest way, and emits what a kernel would.
#pragma once

#include <map>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "daemon/record/process/proc_reader.h"
#include "daemon/record/process/process.h"
#include "daemon/record/rings/parser.h"

namespace profd::test {

struct TrueFrame {
  std::string path;
  uint64_t offset = 0;

  bool operator==(const TrueFrame&) const = default;
};

struct TrueSample {
  Nanos time = 0;
  uint64_t period = 0;
  int cpu = 0;
  int32_t pid = 0;
  int32_t tid = 0;
  std::string name;
  std::string cgroup;
  std::vector<TrueFrame> frames;

  bool operator==(const TrueSample&) const = default;
};

struct Emitted {
  Nanos time = 0;
  int cpu = 0;
  bool sample = false;
  std::string bytes;
};

class NaiveHost {
 public:
  static constexpr SampleLayout kLayout{.cgroup = true};
  static constexpr int32_t kTidsEnd = 500;  // Low, so that they are reused.

  NaiveHost(uint32_t seed, int cpus, Nanos start);

  // The processes that exist at the start.
  std::vector<ScannedProcess> Scan() const;

  // Does one random thing, on random CPUs.
  void Step();

  // Does nothing for that long, after which new mappings are of files that it has never had.
  void SleepAndUpgrade(Nanos duration);

  // Those that a process is in.
  std::vector<Cgroup> Cgroups() const;

  size_t tasks() const { return tasks_.size(); }
  int pid_wraps() const { return pid_wraps_; }
  Nanos now() const { return now_; }
  std::vector<Emitted> TakeEmitted() { return std::exchange(emitted_, {}); }
  const std::vector<TrueSample>& samples() const { return samples_; }
  std::vector<TrueSample> TakeSamples() { return std::exchange(samples_, {}); }

 private:
  // Addresses are in pages, and few, so that programs and libraries often replace each other.
  using Pages = std::map<uint64_t, TrueFrame>;
  struct Task {
    int32_t pid = 0;
    std::string name;
  };
  struct Program {
    Pages pages;
    uint64_t cgroup = 1;
  };

  int Below(int limit) { return static_cast<int>(random_() % limit); }
  int32_t AnyTid();
  int32_t FreeTid();
  std::vector<int32_t> ThreadsOf(int32_t pid) const;
  void Emit(const decltype(TrackingRecord::body)& body);
  void Fork(int32_t creator, bool thread);
  void Exec(int32_t tid);
  void Map(int32_t tid);
  void Exit(int32_t tid);
  void Sample(int32_t tid);

  std::mt19937 random_;
  int cpus_;
  Nanos now_;
  std::map<int32_t, Task> tasks_;
  std::map<int32_t, Program> programs_;
  uint64_t cgroups_ = 0;
  int last_tid_ = 0;
  int pid_wraps_ = 0;
  int first_file_ = 0;
  std::vector<Emitted> emitted_;
  std::vector<TrueSample> samples_;
};

}  // namespace profd::test
