// A span of the recording, pinned for reading.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/base/units.h"
#include "lib/recording/dictionary.h"
#include "lib/recording/filter.h"
#include "lib/recording/hole.h"
#include "lib/recording/segment.h"
#include "lib/recording/segment_summary.h"
#include "lib/recording/text_poke.h"
#include "lib/recording/vitals.h"
#include "lib/recording/workload_facts.h"

namespace profd {

// A segment in memory or on disk.
struct SegmentRef {
  Nanos begin = 0;
  Nanos end = 0;
  Nanos wall_offset = 0;
  Nanos run_started = 0;
  // Thread-safe. Of a damaged segment it gives the readable prefix, or an error. A file may fail
  // at one call and not at the next, so readers use LoadSegment.
  std::function<Result<Segment>()> load;
  // Its stored summary, if it has one. Unset unless the segment is in the history.
  std::function<std::optional<SegmentSummary>()> load_summary;
  // How many blocks LoadSegment first found, for this reference and its copies.
  static constexpr int64_t kNotLoaded = -2;
  static constexpr int64_t kUnreadable = -1;
  std::shared_ptr<std::atomic<int64_t>> first_blocks =
      std::make_shared<std::atomic<int64_t>>(kNotLoaded);
};

// Gives the same blocks each time, or fails, so that the holes of one reading are those of the
// next. Empty if it is unreadable. A lack of descriptors or memory is an error, and no damage.
Result<std::optional<Segment>> LoadSegment(const SegmentRef& ref);

// A reference that keeps the segment's blocks alive.
SegmentRef PinSegment(Segment segment);

// [begin, end) on one boot's monotonic clock, as asked for. Parts may be missing.
struct Window {
  std::string boot_id;
  Nanos begin = 0;
  Nanos end = 0;
  Nanos wall_offset = 0;             // As of its end.
  std::vector<SegmentRef> segments;  // In order, without overlap. Only PartOf leaves none.
  // Polled between blocks; true ends the read with kCancelled. May be empty.
  std::function<bool()> cancelled;

  // The part of it between the first and last data. Without any, that is the moment of its end.
  Nanos held_begin() const {
    return segments.empty() ? end : std::max(begin, segments.front().begin);
  }
  Nanos held_end() const { return segments.empty() ? end : std::min(end, segments.back().end); }
};

// What lies in [begin, end), which may be no segment at all.
Window PartOf(Window window, Nanos begin, Nanos end);

Status CheckCancelled(const Window& window);

// That of its last readable segment; null if it has none.
Result<std::shared_ptr<const SegmentHeader>> LatestHeader(const Window& window);

// What a window holds besides samples. Reading it decodes no sample.
struct WindowFacts {
  HostInfo host;
  std::vector<EventInfo> events;  // Of all its segments, each once.
  Nanos held_begin = 0;           // As the window's.
  Nanos held_end = 0;
  std::vector<Hole> holes;     // Clipped to the window, merged and sorted. Empty if complete.
  std::vector<Vitals> vitals;  // Sorted; averaged into at most 4,096 points.
  WorkloadFacts workloads;     // Of what passes the filter.

  // Only if the filter measures thread time. Then `events` is the one event of that.
  std::optional<Nanos> last_pass;
  uint64_t passes = 0;
  std::vector<std::string> remarks;  // Why waits are missing. Printable.
};

Result<WindowFacts> ReadFacts(const Window& window, const Filter& filter = {});

class SampleVisitor {
 public:
  virtual ~SampleVisitor() = default;

  // The arguments live until the next call. Indexes mean nothing across segments.
  virtual Status OnSegment(const SegmentHeader& header, const Dictionary& dictionary) = 0;

  // Samples of the latest segment. Time never goes back, within a call or between calls.
  virtual Status OnSamples(std::span<const Sample> samples) = 0;

  // Comes before the samples that follow it in time, and perhaps before a few seconds of others.
  virtual void OnTextPoke(const TextPoke& /*poke*/) {}
  // The same.
  virtual void OnExecs(const ExecCount& /*execs*/) {}
};

class SegmentReader;

// Decoded dictionaries that one reading of a window leaves for the next.
struct KeptSegments {
  size_t room = 16 * kMiB;
  std::vector<std::shared_ptr<const SegmentReader>> readers;  // By place in the window.
};

// Visits the samples that pass the filter, with one segment in memory at a time beside those that
// are kept. Skips what is damaged, which ReadFacts declares for the same Window or a copy.
Status ReadSamples(const Window& window, const Filter& filter, SampleVisitor& visitor,
                   KeptSegments* kept = nullptr);

// Both, with one reading of each segment.
Result<WindowFacts> ReadFactsAndSamples(const Window& window, const Filter& filter,
                                        SampleVisitor& visitor);

}  // namespace profd
