// Runs captures.command for each capture that waits for it, one at a time, on a thread of its own.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "daemon/keep/captures/capture_service.h"
#include "daemon/keep/captures/capture_store.h"

namespace profd {

// Thread-safe. Destroying it ends a running command, which the next start runs again.
class CommandQueue {
 public:
  CommandQueue(const Config& config, const CaptureOptions& options, CaptureStore& store);
  ~CommandQueue();

  void Wake();
  void Reconfigure(const CapturesConfig& config);

  uint64_t failures_total() const { return failures_total_; }
  std::string warning() const;  // About the latest attempt, if it failed.

 private:
  void Run();
  Status Attempt(const std::string& id, const CapturesConfig& config);
  void Record(const std::string& id, const Status& outcome, const CapturesConfig& config);

  const CaptureOptions& options_;
  CaptureStore& store_;
  const std::string spool_prefix_;
  std::map<std::string, Nanos> retry_at_;  // For the thread alone, as is the next.
  bool warned_of_nobody_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<uint64_t> failures_total_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable work_;
  bool woken_ = false;
  CapturesConfig config_;
  std::string warning_;

  std::thread thread_;
};

}  // namespace profd
