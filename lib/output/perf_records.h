// Encodes the records of a perf.data file.
#pragma once

#include <linux/perf_event.h>

#include <span>
#include <string>
#include <vector>

#include "lib/base/sink.h"
#include "lib/recording/dictionary.h"
#include "lib/recording/hole.h"
#include "lib/recording/text_poke.h"

namespace profd {

// Every event has this, so every record has the same trailer, as Hotspot assumes.
constexpr uint64_t PerfSampleType(bool cgroups) {
  return PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
         PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN |
         (cgroups ? PERF_SAMPLE_CGROUP : 0);
}

constexpr uint64_t PerfEventId(size_t event) { return event + 1; }

// What perf calls a binary.
std::string PerfPathOf(const StoredBinary& binary);

struct TaskId {
  int32_t pid = -1;
  int32_t tid = -1;
};

class PerfRecordWriter {
 public:
  struct SampleFields {
    Nanos time = 0;
    uint64_t period = 0;
    uint64_t cgroup = 0;
    TaskId task;
    uint32_t cpu = 0;
    uint32_t event = 0;
  };

  // Without a sink it only counts bytes.
  PerfRecordWriter(Sink* sink, bool cgroups) : sink_(sink), cgroups_(cgroups) {}

  // Records carry this time, which never goes back.
  void AdvanceTo(Nanos time) { time_ = std::max(time_, time); }

  void KernelMap(std::string_view name, uint64_t start, uint64_t end, uint64_t offset);
  void KernelSymbol(std::string_view name, uint64_t start, uint64_t end, bool removed);
  void Map(int32_t pid, const StoredBinary& binary, const Placement& placement);
  void Comm(TaskId task, std::string_view name, bool exec);
  void Fork(TaskId task, int32_t parent_pid);
  void Exit(int32_t pid, int32_t parent_pid);
  void Cgroup(const StoredCgroup& cgroup);
  void Poke(const TextPoke& poke);
  void Lost(const Hole& hole);
  void Throttle(int32_t cpu, bool throttled);

  // Each chain is leaf first, and one may be empty.
  void Sample(const SampleFields& fields, std::span<const uint64_t> kernel_chain,
              std::span<const uint64_t> user_chain);

  // Ends a round and writes it out, once enough has gathered or if it is the last.
  Status EndRound(bool last) {
    return last || bytes_ - round_began_ >= kRoundBytes ? WriteRound() : Status();
  }

  bool only_counts() const { return sink_ == nullptr; }
  uint64_t bytes() const { return bytes_; }

 private:
  static constexpr uint64_t kRoundBytes = 256 << 10;

  void Emit(uint32_t type, uint16_t misc, std::string& body, TaskId task, int32_t cpu = 0);
  char* Reserve(size_t size);
  Status WriteRound();

  Sink* sink_;
  bool cgroups_;
  Nanos time_ = 0;
  std::vector<char> round_;
  uint64_t bytes_ = 0;
  uint64_t round_began_ = 0;
};

}  // namespace profd
