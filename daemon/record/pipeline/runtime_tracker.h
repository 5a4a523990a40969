// Follows the processes that run Python or Java, and gets their frames for each sample.
#pragma once

#include <algorithm>
#include <map>
#include <set>

#include "daemon/config/config.h"
#include "daemon/record/pipeline/proc_readers.h"
#include "daemon/record/pipeline/runtime_status.h"
#include "daemon/record/process/model.h"
#include "daemon/record/runtimes/jvm.h"
#include "daemon/record/runtimes/probe.h"
#include "daemon/record/runtimes/python_stacks.h"
#include "worker/elf/runtime_exports.h"

namespace profd {

// A sample's Java frames, which another thread reads.
struct JavaRequest {
  JavaSample sample;
  std::shared_ptr<const void> storage;  // Of its stack.
  bool urgent = false;  // Its JVM unloads classes, which take their names with them.
  bool done = false;
  bool deferred = false;  // Its user had no CPU allowance left.
  JavaStack stack;
};

// What the runtimes add to one sample. Both are null for most.
struct SampleRuntimes {
  std::shared_ptr<const PythonFrames> python;
  std::shared_ptr<JavaRequest> java;
};

struct ProcessRuntimes {
  struct Found {
    uint64_t bias = 0;
    std::string problem;  // Why its frames are not read.
    uint64_t stacks = 0;
    uint64_t misses = 0;  // Samples in the runtime that got no frames of it.
  };

  std::optional<Found> python;
  std::optional<Found> java;
  RuntimeProcess published{};
  Nanos published_at = 0;
  std::array<RuntimeExports::Range, 2> evaluator;  // CPython's, in this process.

  std::shared_ptr<Jvm> jvm;  // Null unless its frames are read.
  std::vector<std::shared_ptr<JavaRequest>> queued;
  Nanos last_unload = 0;
  bool listed = false;  // As having work for a reader.
  bool being_read = false;
};

// For the recording thread. No call waits for a process.
class RuntimeTracker {
 public:
  struct Setup {
    Result<std::shared_ptr<RuntimeProbe>> probe = Error{Code::kUnavailable, "BPF is not in use"};
    std::shared_ptr<CpuBudget> budget = std::make_shared<CpuBudget>();
  };

  RuntimeTracker(Setup setup, ProcessModel& model);

  void Configure(const SamplingConfig& config);
  bool Reads(std::string_view runtime) const { return std::ranges::count(wanted_, runtime) > 0; }

  // For a mapping whose binary has a runtime. Returns whether the process's JVM is new.
  bool Notice(const std::shared_ptr<Process>& process, const Mapping& mapping);

  std::shared_ptr<const PythonFrames> TakePython(const RawSample& sample);
  void RequestJava(const std::shared_ptr<Process>& process, std::shared_ptr<JavaRequest> request);

  // For each stack that is stored. `in_evaluator` tells of a CPU sample in CPython's own loop.
  void Count(const Process& process, const SampleRuntimes& runtimes, bool in_evaluator);

  // Call after each round's drain: takes the readers' answers, and then gives them new work.
  void Collect(Nanos drained);
  void Dispatch(Nanos drained);

  std::vector<RuntimeStatus> Report() const;

 private:
  struct Reading;

  void NoticePython(Process& process, const RuntimeExports& exports);
  Status Publish(Process& process);
  void DrainPython();
  void List(const std::shared_ptr<Process>& process);
  void StartReading(const std::shared_ptr<Process>& process);
  void FinishReading(const std::shared_ptr<Process>& process, Reading& reading, bool read_memory);
  void Forget(Process& process);

  const Result<std::shared_ptr<RuntimeProbe>> probe_;
  const std::shared_ptr<CpuBudget> budget_;
  ProcessModel& model_;
  const uint64_t secret_;
  std::vector<std::string> wanted_;
  bool unwinds_ = false;
  std::map<int32_t, std::shared_ptr<Process>> processes_;
  size_t jvms_ = 0;
  std::multiset<uint32_t> users_read_;  // One for each reading under way.
  std::vector<std::shared_ptr<Process>> listed_;
  PythonStacks python_;
  Nanos next_sweep_ = 0;
  uint64_t python_stacks_ = 0;
  uint64_t java_stacks_ = 0;
  ProcReaders readers_;
};

}  // namespace profd
