// The recording on disk. docs/history.md has the promises and docs/formats.md the formats.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "daemon/config/config.h"
#include "daemon/keep/history/disk.h"
#include "lib/base/units.h"
#include "lib/recording/timeline.h"

namespace profd {

enum class HistoryState : uint8_t {
  kOff,       // By its settings. What was written before can be read until it expires.
  kOpening,   // The catalog is being read or rebuilt.
  kWriting,   // All is well.
  kDegraded,  // The disk is full, slow or failing. It is tried again every few seconds.
  kRefused,   // A newer profd wrote it, so it is neither read nor changed.
};

struct HistoryStatus {
  HistoryState state = HistoryState::kOpening;
  std::string problem;  // Cause and remedy, to show as a warning. Empty if there is none.
  uint64_t bytes = 0;
  uint64_t limit_bytes = 0;
  uint64_t segments = 0;
  uint64_t boots = 0;
  Nanos oldest_wall = 0;  // Both are 0 if nothing is held.
  Nanos newest_wall = 0;
  Nanos synced_wall = 0;          // This run's recording up to here survives a power cut.
  Nanos projected_retention = 0;  // At the rate so far, within both limits; 0 if not yet known.
  uint64_t queued_bytes = 0;      // Waiting for the disk.

  uint64_t write_errors_total = 0;
  uint64_t dropped_blocks_total = 0;  // Never written, because the queue overflowed.
  uint64_t damaged_segments_total = 0;
  uint64_t catalog_rebuilds_total = 0;
};

// The defaults suit the daemon.
struct HistoryOptions {
  std::string boot_id;  // Empty for the running kernel's.
  std::shared_ptr<Disk> disk = std::make_shared<Disk>();
  std::function<Now()> now = [] { return Now{MonotonicNow(), WallNow()}; };
  Nanos sync_interval = 10 * kSecond;
  Nanos retry_interval = 3 * kSecond;
  Nanos slow_after = 10 * kSecond;  // A disk that holds a block back for longer is reported.
  uint64_t queue_bytes = 16 * kMiB;
  // Called on the history's thread, for each segment that ends. May be empty.
  std::function<Result<SegmentSummary>(const Segment&)> summarize;
};

// Thread-safe. One thread of its own does all the writing, and no method but Sync and the
// destructor waits for it, except that look-ups in the first seconds wait for the catalog.
class History : public SegmentSource {
 public:
  // Keeps its files in STATE_DIR/history. It cannot fail: trouble shows in GetStatus.
  // Destroy it after Recorder::Stop; that writes and syncs what is queued.
  static std::unique_ptr<History> Open(const std::string& state_dir, const HistoryConfig& config,
                                       HistoryOptions options = {});

  // For Recorder::Hooks::on_block.
  virtual void Add(const std::shared_ptr<const SegmentHeader>& header,
                   const std::shared_ptr<const Block>& block, bool last) = 0;

  // Blocks until all that was added is durable and the limits are applied, or that has failed.
  virtual Status Sync() = 0;

  virtual void Reconfigure(const HistoryConfig& config) = 0;
  virtual HistoryStatus GetStatus() const = 0;
  virtual Nanos CpuTime() = 0;  // Of its thread.
};

}  // namespace profd
