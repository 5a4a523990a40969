// What the history holds, in memory, so that no look-up waits for the disk.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/keep/history/catalog.h"
#include "lib/recording/timeline.h"

namespace profd {

// Thread-safe.
class SegmentIndex final : public SegmentSource {
 public:
  struct Totals {
    uint64_t segments = 0;
    uint64_t bytes = 0;
    uint64_t footprint = 0;
    Nanos duration = 0;
  };

  explicit SegmentIndex(std::string directory) : directory_(std::move(directory)) {}

  std::vector<BootSpan> Boots() const override;
  std::vector<SegmentRef> Find(const std::string& boot_id, Nanos begin, Nanos end) const override;
  std::vector<SegmentRef> FindByWallTime(const std::string& boot_id, Nanos wall_begin,
                                         Nanos wall_end) const override;

  // Adds a segment, or notes that it has grown. Boots are ordered as they first appear. False if
  // another file has that segment.
  bool Put(const SegmentInfo& info);

  // The result expires when the last reference to the segment is gone.
  std::weak_ptr<const void> Erase(const SegmentInfo& info);

  std::optional<SegmentInfo> Oldest() const;
  std::vector<SegmentInfo> All() const;
  Totals totals() const;

  void CountDamage() { ++*damaged_; }
  uint64_t damaged() const { return *damaged_; }

 private:
  struct File;
  struct Entry {
    SegmentInfo info;
    std::shared_ptr<File> file;
  };
  struct Boot {
    std::string id;
    std::map<Nanos, Entry> entries;  // By `begin`; never empty.
    Nanos least_offset = 0;
    Nanos greatest_offset = 0;
  };

  static std::vector<SegmentRef> Overlapping(const Boot& boot, Nanos begin, Nanos end);
  void Account(const SegmentInfo& info, int sign);

  const std::string directory_;
  const std::shared_ptr<std::atomic<uint64_t>> damaged_ = std::make_shared<std::atomic<uint64_t>>();
  mutable std::mutex mutex_;
  std::vector<Boot> boots_;
  Totals totals_;
};

}  // namespace profd
