#pragma once

#include <array>
#include <functional>
#include <map>
#include <unordered_set>

#include "lib/output/module_runs.h"
#include "lib/output/perf_build_ids.h"
#include "lib/output/perf_data.h"
#include "lib/output/perf_runtimes.h"
#include "lib/output/perf_tasks.h"
#include "lib/query/jit_tally.h"

namespace profd {

// Writes a window's samples as records, each preceded by whichever of its thread's name, mappings
// and cgroup the reader does not have yet. The same input gives the same bytes.
class PerfBody final : public SampleVisitor {
 public:
  // `events` are the file's.
  PerfBody(const Window& window, const WindowFacts& facts, const Filter& filter,
           PerfBuildIds& build_ids, PerfJit& jit, PerfRuntimes& runtimes,
           const std::vector<EventInfo>& events, PerfRecordWriter& out);

  Status OnSegment(const SegmentHeader& header, const Dictionary& dictionary) override;
  Status OnSamples(std::span<const Sample> samples) override;
  void OnTextPoke(const TextPoke& poke) override;
  Status Finish();

  uint64_t samples() const { return samples_; }
  Nanos first_sample() const { return first_sample_; }
  Nanos last_sample() const { return last_sample_; }
  std::vector<ShownBinary> SampledBinaries() const;
  std::vector<std::string> Warnings() const { return jit_tally_.Warnings(); }

  // Modules that the body takes for described. perf gives a module its symbols only if it knows
  // the module when it first needs any of the kernel's.
  const std::vector<StoredBinary>& early_modules() const { return early_modules_; }

 private:
  // What has been checked against the reader's state, and at which of its versions.
  struct ThreadView {
    uint64_t version = 0;
    ReaderTasks::Process* process = nullptr;
  };
  struct Placed {
    uint32_t process = UINT32_MAX;
    uint32_t module = 0;
    uint64_t version = 0;
    uint64_t bias = 0;
  };
  struct Known {
    StoredBinary binary;
    bool sampled = false;
  };

  Placed& PlacedAt(uint32_t process, uint32_t module) {
    return placed_[(process * 31 + module) % placed_.size()];
  }
  void Schedule(Nanos time, std::function<void()> write);
  void ScheduleLife(const StoredProcess& process);
  void WriteDue(Nanos time);
  void Fetch(std::span<const Sample> samples) const;
  void Write(const Sample& sample);
  uint64_t Describe(uint32_t node, uint32_t process, ReaderTasks::Process& reader);
  ReaderTasks::Process& Introduce(const Sample& sample);
  uint64_t PlaceModule(uint32_t module, uint32_t process, ReaderTasks::Process& reader);
  uint64_t PlaceRuntimeFunction(uint32_t module, ReaderTasks::Process& reader);
  JitFlaws OverlayJitCode(uint32_t node, uint64_t bias, const Sample& sample,
                          ReaderTasks::Process& reader);
  void Map(ReaderTasks::Process& reader, const StoredBinary& binary, const Placement& placement,
           bool sampled);
  void PlaceKernelCode(uint32_t binary);
  void RemoveKernelCode(const std::vector<uint64_t>& starts);
  uint32_t Intern(const StoredBinary& binary, bool sampled);

  const Window& window_;
  const Filter& filter_;
  PerfBuildIds& build_ids_;
  PerfJit& jit_;
  PerfRuntimes& runtimes_;
  const std::vector<EventInfo>& events_;
  PerfRecordWriter& out_;

  ReaderTasks tasks_;
  ReaderRanges kernel_;
  uint64_t kernel_version_ = 1;
  std::unordered_set<uint64_t> cgroups_;
  std::multimap<Nanos, std::function<void()>> due_;
  std::map<std::string, uint32_t> binary_numbers_;
  std::vector<Known> binaries_;
  size_t binary_bytes_ = 0;
  std::vector<StoredBinary> early_modules_;
  JitTally jit_tally_;
  uint64_t samples_ = 0;
  Nanos first_sample_ = 0;
  Nanos last_sample_ = 0;

  // Of the current segment.
  const Dictionary* dictionary_ = nullptr;
  std::vector<uint32_t> event_numbers_;
  std::vector<ThreadView> threads_;
  std::vector<std::vector<uint64_t>> placement_versions_;
  std::vector<uint64_t> kernel_versions_;
  std::vector<BinaryKind> module_kinds_;
  std::vector<bool> module_is_jit_;
  std::vector<uint64_t> function_addresses_;  // By module, for runtimes' functions; 0 until used.
  ModuleRuns runs_;
  std::array<Placed, 256> placed_;
  std::array<std::vector<uint64_t>, 2> chains_;  // The user's and the kernel's.
};

}  // namespace profd
