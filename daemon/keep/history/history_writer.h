// The history's files: appends to the newest, expires the oldest and keeps the catalog in step.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/keep/history/age_ledger.h"
#include "daemon/keep/history/deletion_report.h"
#include "daemon/keep/history/history.h"
#include "daemon/keep/history/segment_index.h"

namespace profd {

// For one thread. After any failure, the same call may be tried again.
class HistoryWriter {
 public:
  HistoryWriter(std::string directory, HistoryOptions options, SegmentIndex& index);

  // Fills the index. Nothing else may be called until this has succeeded.
  Status Load();

  // Writes those of the segment's blocks that are not yet written. A new segment ends the last.
  Status Append(const Segment& segment, const HistoryConfig& config);
  Status Sync();
  void EndSegment();

  // Applies the limits, and deletes what readers have let go of.
  Status Expire(const HistoryConfig& config);
  void SaveCatalog();
  // At the daemon's stop: saves the ages, and logs the deletions that are not yet logged.
  void Close();

  size_t synced_blocks() const { return open_ ? open_->synced.blocks : 0; }
  std::optional<Nanos> unsynced_since() const { return unsynced_since_; }
  Nanos synced_wall() const { return synced_wall_; }
  uint64_t catalog_rebuilds() const { return catalog_rebuilds_; }
  const std::string& warning() const { return warning_; }

 private:
  struct Position {
    size_t blocks = 0;
    uint64_t bytes = 0;
  };
  struct OpenSegment {
    std::shared_ptr<const SegmentHeader> header;
    SegmentInfo info;  // As the index has it; no bytes until then.
    WritableFile file;
    Position written;
    Position synced;
    bool outgrown = false;  // It alone fills history.disk, so its other blocks are left out.
  };
  struct Evicted {
    std::string path;
    std::weak_ptr<const void> readers;
  };

  Status OpenFileIfNeeded();
  Status MakeRoom(uint64_t bytes);
  Error Rewind(const Error& error);
  std::optional<SegmentInfo> OldestEnded() const;
  void DateRuns(const std::vector<SegmentInfo>& segments);
  Nanos AgeOf(const SegmentInfo& info) const;
  void Evict(const SegmentInfo& info, const std::string& reason);
  Status DeleteEvicted();

  const std::string directory_;
  const HistoryOptions options_;
  SegmentIndex& index_;
  AgeLedger runs_;  // When each run that has segments began.
  DeletionReport deletions_;

  uint64_t next_sequence_ = 1;
  std::optional<OpenSegment> open_;
  std::optional<Nanos> unsynced_since_;
  std::vector<Evicted> evicted_;
  std::vector<SegmentInfo> uncataloged_;
  bool catalog_sound_ = false;
  bool catalog_due_ = false;

  Nanos synced_wall_ = 0;
  uint64_t catalog_rebuilds_ = 0;
  std::string warning_;
};

}  // namespace profd
