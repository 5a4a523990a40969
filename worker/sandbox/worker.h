// Runs parsers of untrusted files outside the daemon, with no privileges.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "lib/base/units.h"

namespace profd {

// A parser. It runs in a sandbox in which it can read its descriptors, and open nothing.
struct WorkerJob {
  std::string_view name;
  Result<std::string> (*run)(std::span<const int> fds, std::string_view argument);
};

inline constexpr size_t kMaxJobFds = 16;
inline constexpr int kMostKeptProcesses = 4;  // For all job series together.

class CpuBudget;
class JobTurn;

struct WorkerLimits {
  Nanos time = 30 * kSecond;
  uint64_t memory = 2 * kGiB;
  uint64_t output = 128 * kMiB;
  int nice = 10;
  int cancel_fd = -1;       // The job is killed as soon as this is readable.
  JobTurn* turn = nullptr;  // See job_series.h.
};

// A worker's program starts its main() with
//   if (IsWorkerInvocation(argc, argv)) return WorkerMain(jobs);
bool IsWorkerInvocation(int argc, char** argv);
int WorkerMain(std::span<const WorkerJob> jobs);

// Where the daemon's worker is: beside the running program.
Result<std::string> InstalledWorker();

class Worker {
 public:
  Worker();
  virtual ~Worker() = default;

  // Starts the program as the worker, and restarts it whenever it dies, even if an upgrade has
  // replaced its file by then.
  static Result<std::unique_ptr<Worker>> Start(const std::string& program = "/proc/self/exe");

  // Blocks until the job has let go of its files or is cancelled. Thread-safe; jobs run side by
  // side. The output comes from a process that read hostile input: check it before use.
  // The job's CPU time joins the caller's TakeThreadCost.
  virtual Result<std::string> Run(std::string_view job, std::span<const int> fds,
                                  std::string_view argument, const WorkerLimits& limits) = 0;

  // The one that all who run jobs here share. It has no limit until one is set.
  const std::shared_ptr<CpuBudget>& budget() const { return budget_; }

 private:
  std::shared_ptr<CpuBudget> budget_;
};

}  // namespace profd
