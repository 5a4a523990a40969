// The recording thread: from the kernel's rings to the rolling buffer.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/base/stuck_threads.h"
#include "daemon/config/config.h"
#include "daemon/record/binaries/inspector.h"
#include "daemon/record/buffer/buffer_usage.h"
#include "daemon/record/pipeline/runtime_status.h"
#include "daemon/record/rings/kernel_features.h"
#include "daemon/record/unwind/stack_end.h"
#include "lib/recording/timeline.h"
#include "worker/sandbox/cpu_budget.h"

namespace profd {

struct WaitsStatus {
  WaitsConfig config;
  std::string why_absent;  // Empty while waits are recorded.
  double rate = 0;         // Passes a second.
  uint64_t passes_total = 0;
  uint64_t waits_total = 0;
  uint64_t waiting_threads = 0;
  uint64_t stuck_threads = 0;
  Nanos cpu_time = 0;
};

struct RecorderStatus {
  Nanos started = 0;
  HostInfo host;
  std::vector<EventInfo> events;
  std::vector<int> sampled_cpus;
  StackMode stacks = StackMode::kUnwind;  // In effect; the architecture may have no unwinder.
  uint32_t frequency = 0;                 // In effect, under the cost limit.
  uint32_t stack_bytes = 0;
  uint64_t ring_bytes = 0;
  uint64_t unwind_table_bytes = 0;

  uint64_t samples_total = 0;  // Kept; the idle loop's are not.
  uint64_t idle_samples_total = 0;
  uint64_t lost_samples_total = 0;
  uint64_t lost_tracking_total = 0;
  uint64_t throttles_total = 0;
  uint64_t proc_scans_total = 0;
  std::array<uint64_t, kStackEnds> stack_ends_total{};  // Of unwound user stacks, by StackEnd.
  uint64_t frame_pointer_stacks_total = 0;  // Not unwound: "fp" mode, or a 32-bit process.
  uint64_t processes = 0;
  uint64_t threads = 0;
  Nanos recording_cpu_time = 0;
  CostReport cost;

  BufferUsage buffer;
  WaitsStatus waits;
  std::vector<RuntimeStatus> runtimes;
  KernelFeatures kernel;

  std::vector<Hole> recent_holes;     // The latest, oldest first; an open one ends now.
  std::vector<std::string> warnings;  // What this host cannot do, each with its remedy.
};

// A process whose next exec and exit are being timed. Dropping it ends the watch.
class CommandWatch {
 public:
  struct Times {
    std::optional<Nanos> exec;  // From the kernel's own records.
    std::optional<Nanos> exit;
  };

  virtual ~CommandWatch() = default;
  virtual uint64_t id() const = 0;  // For Filter::command.
  virtual Times times() const = 0;  // As of the last drain or Flush.
};

// Thread-safe. As a SegmentSource it is the rolling buffer, as of the last Flush or sealed block.
class Recorder : public SegmentSource {
 public:
  // Called in order, on one ordinary thread that does nothing else. Any may be empty.
  struct Hooks {
    // Each sealed block, in order. `last` is set on a segment's final one.
    std::function<void(const std::shared_ptr<const SegmentHeader>&,
                       const std::shared_ptr<const Block>&, bool last)>
        on_block;
    // A process was sampled in JIT code: at most once a second each, and once when it has ended.
    std::function<void(const ProcessHandle&, bool ended)> on_jit;
    // A kernel module was loaded, so /proc/kallsyms has new names.
    std::function<void()> on_kernel_symbols;
  };

  // Returns once /proc is merged and samples are being kept. Errors name cause and remedy.
  static Result<std::unique_ptr<Recorder>> Start(const Config& config, Inspector& inspector,
                                                 std::shared_ptr<CpuBudget> budget, Hooks hooks);

  // Seals what is left, through on_block, and stops. The buffer stays readable.
  virtual void Stop() = 0;

  // Applies sampling, waits, tracking and buffer settings, keeping the buffer; on error, none of
  // them.
  virtual Status Reconfigure(const Config& config) = 0;

  // Blocks until everything before `until`, which is not in the future, can be found, and its
  // hooks have run. That takes a millisecond, or a few seconds while a new binary is being read.
  virtual Status Flush(Nanos until) = 0;

  // Call before the process execs.
  virtual Result<std::unique_ptr<CommandWatch>> WatchCommand(int32_t pid) = 0;

  virtual void AddVitals(const Vitals& vitals) = 0;
  virtual void AddWorkloads(WorkloadReading reading) = 0;
  virtual RecorderStatus GetStatus() = 0;
  virtual StuckThreads GetStuckThreads() = 0;  // As of the last round. Waits for nothing.
  virtual const HostInfo& host() const = 0;    // As at the start. GetStatus has the present name.

  // When the recording thread last finished a round, for the watchdog. Never blocks.
  virtual Nanos last_progress() const = 0;
};

}  // namespace profd
