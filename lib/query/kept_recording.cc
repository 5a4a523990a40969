#include "lib/query/kept_recording.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/query/convert.h"
#include "lib/query/summaries.h"
#include "lib/recording/narrow_filter.h"
#include "lib/recording/segment_reader.h"

namespace profd {
namespace {

// Times are shown, and so typed, to the millisecond.
constexpr Nanos kShortestExcess = kMillisecond;

// Lets a Timeline find wall times in a kept window, just as it does in the history.
class SegmentsOfWindow final : public SegmentSource {
 public:
  explicit SegmentsOfWindow(const Window& window) : window_(window) {}

  std::vector<BootSpan> Boots() const override {
    return {{window_.boot_id, window_.begin, window_.end, window_.begin + window_.wall_offset,
             window_.end + window_.wall_offset}};
  }

  std::vector<SegmentRef> Find(const std::string& /*boot_id*/, Nanos begin,
                               Nanos end) const override {
    return Overlapping(begin, end, false);
  }

  std::vector<SegmentRef> FindByWallTime(const std::string& /*boot_id*/, Nanos wall_begin,
                                         Nanos wall_end) const override {
    return Overlapping(wall_begin, wall_end, true);
  }

 private:
  std::vector<SegmentRef> Overlapping(Nanos begin, Nanos end, bool wall) const {
    std::vector<SegmentRef> found;
    for (const SegmentRef& ref : window_.segments) {
      const Nanos offset = wall ? ref.wall_offset : 0;
      if (ref.begin + offset < end && ref.end + offset > begin) found.push_back(ref);
    }
    return found;
  }

  const Window& window_;
};

std::string SpanOf(const Window& window) {
  return FormatWallSpan(window.begin + window.wall_offset, window.end + window.wall_offset);
}

Error NotInside(const KeptRecording& kept, Nanos wall_begin, Nanos wall_end) {
  return {Code::kOutOfRange,
          fmt::format("the {} has nothing of {}; it holds {}", kept.kind,
                      FormatWallSpan(wall_begin, wall_end), SpanOf(kept.whole.window))};
}

// What is kept of [begin, end).
Result<Recording> Clip(const KeptRecording& kept, Nanos begin, Nanos end) {
  const Window& all = kept.whole.window;
  Recording part = kept.whole;
  Window& window = part.window;
  window.begin = std::max(begin, all.begin);
  window.end = std::min(end, all.end);
  window.segments = SegmentsOfWindow(all).Find(all.boot_id, window.begin, window.end);
  if (window.begin >= window.end || window.segments.empty()) {
    return NotInside(kept, begin + all.wall_offset, end + all.wall_offset);
  }
  window.wall_offset = window.segments.back().wall_offset;
  if (window.begin - begin >= kShortestExcess) part.not_kept_before = window.begin - begin;
  if (end - window.end >= kShortestExcess) part.not_kept_after = end - window.end;
  return part;
}

Result<Recording> SelectWindow(const KeptRecording& kept, const v1::Window& request) {
  if (request.has_after() || request.has_boot() || request.has_command()) {
    return Error{Code::kInvalidArgument,
                 fmt::format(R"(the window of a {} takes none of "after", "boot" and "command")",
                             kept.kind)};
  }
  if (!request.has_last() && !request.has_since() && !request.has_until()) return kept.whole;
  PROFD_ASSIGN(const WindowSpec spec, FromProto(request));
  const Window& all = kept.whole.window;
  const Now end{all.end, all.end + all.wall_offset};
  const SegmentsOfWindow segments(all);
  const Result<Window> found = Timeline(all.boot_id, {&segments}).Open(spec, end);
  if (found.ok()) return Clip(kept, found->begin, found->end);
  if (found.error().code != Code::kOutOfRange) return found.error();
  const Nanos since = spec.wall_since.value_or(end.wall - spec.last);
  if (!spec.wall_until && since >= end.wall) {
    return Error{Code::kOutOfRange, fmt::format("the {} ends before {}; it holds {}", kept.kind,
                                                FormatWallTime(since), SpanOf(all))};
  }
  return NotInside(kept, since, spec.wall_until.value_or(end.wall));
}

Result<Recording> SelectBaseline(const KeptRecording& kept, const Window& window,
                                 const v1::DiffOptions& options) {
  if (options.has_baseline()) {
    PROFD_ASSIGN(const Nanos wall_begin, FromProto(options.baseline(), "diff.baseline"));
    PROFD_TRY(CheckBaselineStart(window, wall_begin));
    return SelectWindow(kept, WindowAsLongAs(window, wall_begin));
  }
  const Window& all = kept.whole.window;
  if (window.begin > all.held_begin())
    return Clip(kept, 2 * window.begin - window.end, window.begin);
  const Nanos half = std::max((all.end - all.held_begin()) / 2 / kMillisecond, Nanos{1});
  return Error{
      Code::kOutOfRange,
      fmt::format("the {} has nothing before the window. Choose a later part of it, such "
                  "as --last {} to compare its two halves, or another bundle with "
                  "--baseline-input",
                  kept.kind,
                  half >= 10'000 ? fmt::format("{}s", half / 1000) : fmt::format("{}ms", half))};
}

bool HasThread(const Window& window, const Filter& filter) {
  return std::ranges::any_of(window.segments, [&](const SegmentRef& ref) {
    const std::optional<Segment> segment = LoadSegment(ref).value_or(std::nullopt);
    const Dictionary entries =
        segment ? SegmentReader::ReadEntries(*segment).value_or({}) : Dictionary();
    return std::ranges::any_of(entries.threads, [&](const StoredThread& thread) {
      return filter.Matches(thread, entries);
    });
  });
}

}  // namespace

Result<Recording> KeptRecording::Select(const v1::Window& window, const v1::Filter& filter) const {
  PROFD_ASSIGN(const Filter asked, FromProto(filter));
  PROFD_ASSIGN(Recording part, SelectWindow(*this, window));
  PROFD_ASSIGN(part.filter, NarrowFilter(whole.filter, asked, kind, [this](const Filter& names) {
                 return HasThread(whole.window, names);
               }));
  part.kept_with = whole.filter;
  return part;
}

Result<v1::SummarizeResponse> KeptRecording::Summarize(const v1::SummarizeRequest& request) const {
  PROFD_ASSIGN(const Recording part, Select(request.window(), request.filter()));
  if (!request.has_diff()) return profd::Summarize(request, part);
  Result<Recording> baseline = SelectBaseline(*this, part.window, request.diff());
  if (!baseline.ok()) return baseline.error().Within("baseline");
  baseline->filter = part.filter;
  baseline->kept_with = part.kept_with;
  return profd::Summarize(request, part, &*baseline);
}

Result<v1::SummarizeResponse> KeptRecording::DiffOf(Recording other,
                                                    const v1::SummarizeRequest& request) const {
  v1::Window window;
  if (request.diff().has_baseline()) {
    PROFD_ASSIGN(const Nanos wall_begin, FromProto(request.diff().baseline(), "diff.baseline"));
    window = WindowAsLongAs(other.window, wall_begin);
  }
  Result<Recording> baseline = Select(window, request.filter());
  if (!baseline.ok()) return baseline.error().Within("baseline");
  // Otherwise each function that enters the kernel would seem to have changed.
  other.filter.no_kernel = baseline->filter.no_kernel =
      other.filter.no_kernel || baseline->filter.no_kernel;
  other.filter.inlined = baseline->filter.inlined =
      other.filter.inlined || baseline->filter.inlined;
  return profd::Summarize(request, other, &*baseline);
}

}  // namespace profd
