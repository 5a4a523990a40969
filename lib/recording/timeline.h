// Turns a window as people name it into segments, from memory and from disk.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/recording/window.h"

namespace profd {

// What is held of one boot.
struct BootSpan {
  std::string boot_id;
  Nanos begin = 0;
  Nanos end = 0;
  Nanos wall_begin = 0;
  Nanos wall_end = 0;
};

// A place that holds segments. Thread-safe.
class SegmentSource {
 public:
  virtual ~SegmentSource() = default;

  // Oldest first.
  virtual std::vector<BootSpan> Boots() const = 0;

  // Those that overlap [begin, end), in order.
  virtual std::vector<SegmentRef> Find(const std::string& boot_id, Nanos begin,
                                       Nanos end) const = 0;

  // The same in wall time, each segment judged by its own offset.
  virtual std::vector<SegmentRef> FindByWallTime(const std::string& boot_id, Nanos wall_begin,
                                                 Nanos wall_end) const = 0;
};

struct WindowSpec {
  // Either `last`, which ends at `now`, or for an earlier boot where its recording ends...
  Nanos last = 30 * kSecond;
  // ...or wall times. Without `wall_until` the window ends at `now`.
  std::optional<Nanos> wall_since;
  std::optional<Nanos> wall_until;
  Nanos after = 0;          // Extends the end.
  std::optional<int> boot;  // 0 is this boot and -1 the one before. Unset: whichever has the times.
};

// The moment at which a request was made.
struct Now {
  Nanos monotonic = 0;
  Nanos wall = 0;
};

class Timeline {
 public:
  // Where sources hold the same segment, the longer copy is used, and on a tie the first.
  Timeline(std::string boot_id, std::vector<const SegmentSource*> sources);

  // The monotonic time at which the window is over: wait for it and flush the recorder before
  // Open. Fails on a malformed window.
  static Result<Nanos> EndOf(const WindowSpec& spec, Now now);

  // kOutOfRange, naming what is held, if nothing of the window is; kFailedPrecondition, with the
  // commands that would work, if it spans two boots.
  Result<Window> Open(const WindowSpec& spec, Now now) const;
  Result<Window> Open(const std::string& boot_id, Nanos begin, Nanos end) const;

  // As Open, with a part for each boot, oldest first. The time between their recordings is in none.
  Result<std::vector<Window>> OpenEachBoot(const WindowSpec& spec, Now now) const;

  // Of all sources together, oldest first.
  std::vector<BootSpan> Boots() const;

  const std::string& boot_id() const { return boot_id_; }

 private:
  std::string boot_id_;
  std::vector<const SegmentSource*> sources_;
};

}  // namespace profd
