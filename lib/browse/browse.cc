#include "lib/browse/browse.h"

#include <algorithm>
#include <deque>

#include "lib/browse/overview.h"
#include "lib/browse/sheet_writer.h"
#include "lib/query/convert.h"

namespace profd {
namespace {

// About a second's work, if every CPU was busy.
constexpr Nanos kMostSamplesRead = 2'000'000;
constexpr Nanos kAlwaysRead = 2 * kMinute;
constexpr Nanos kMostRead = kHour;

Nanos LongestWithStacks(const SegmentHeader& header) {
  Nanos per_second = 1;
  for (const EventInfo& event : header.events)
    per_second += Nanos{event.frequency} * header.host.cpus_online;
  return std::clamp(kMostSamplesRead / per_second / 60 * kMinute, kAlwaysRead, kMostRead);
}

// Stored summaries are of all threads, and only the history has them.
bool SummariesCanAnswer(std::span<const Recording> boots) {
  const auto has_summaries = [](const Recording& boot) {
    return std::ranges::any_of(boot.window.segments,
                               [](const SegmentRef& ref) { return ref.load_summary != nullptr; });
  };
  Filter filter = boots.back().filter;
  filter.events.clear();
  return DescribeFilter(filter).empty() && std::ranges::any_of(boots, has_summaries);
}

// A window is laid out by one offset to the wall clock, which a suspend or a clock step changes.
std::vector<Window> CutAtClockSteps(const Window& window) {
  constexpr Nanos kLeastStep = 100 * kMillisecond;
  std::vector<Window> pieces;
  Nanos begin = window.begin;
  for (auto ref = window.segments.begin(); ref != window.segments.end(); ++ref) {
    const bool last = ref + 1 == window.segments.end();
    if (!last && std::abs(ref[1].wall_offset - ref->wall_offset) < kLeastStep) continue;
    Window piece = PartOf(window, begin, last ? window.end : ref->end);
    piece.wall_offset = ref->wall_offset;
    if (!piece.segments.empty()) pieces.push_back(std::move(piece));
    if (!last) begin = ref[1].begin;
  }
  return pieces.empty() ? std::vector{window} : pieces;
}

Result<v1::Sheet> SheetOf(std::span<const Recording> boots, const v1::BrowseRequest& request) {
  const size_t slices = request.slices() == 0 ? kDefaultSheetSlices : request.slices();
  const NamedBoots named(boots);
  Nanos held = 0;
  for (const Recording& boot : boots) held += boot.window.held_end() - boot.window.held_begin();
  if (!request.all_stacks() && held > kAlwaysRead) {
    // A host may have been given more CPUs, or fewer, at a reboot.
    std::shared_ptr<const SegmentHeader> latest;
    Nanos longest = kMostRead;
    for (const Recording& boot : boots) {
      PROFD_ASSIGN(latest, LatestHeader(boot.window));
      if (latest) longest = std::min(longest, LongestWithStacks(*latest));
    }
    if (latest && held > longest && SummariesCanAnswer(boots)) {
      PROFD_ASSIGN(JoinedProfile overview, BuildOverview(named.parts, *latest, slices));
      v1::Sheet sheet = WriteSheet(std::move(overview), boots.back().labels);
      sheet.set_from_summaries(true);
      *sheet.mutable_longest_with_stacks() = ToDuration(longest);
      return sheet;
    }
  }
  for (const NamedWindow& boot : named.parts) {
    if (request.lines()) PROFD_TRY(boot.symbolizer.LoadLines(boot.window, boot.filter));
  }
  PROFD_ASSIGN(SampleSheet made,
               SheetOfSamples(named.parts, slices, request.lines(), boots.back().labels));
  return std::move(made.sheet);
}

}  // namespace

Result<v1::Sheet> Browse(std::span<const Recording> boots, const v1::BrowseRequest& request) {
  PROFD_TRY(CheckAtMost("slices", request.slices(), kMostSheetSlices));
  PROFD_ASSIGN(v1::Sheet sheet, SheetOf(boots, request));
  DeclareNotKept(boots.back(), *sheet.mutable_coverage());
  sheet.set_kept_with(DescribeFilter(boots.back().kept_with));
  return sheet;
}

Result<SampleSheet> SheetOfSamples(std::span<const NamedWindow> boots, size_t most_slices,
                                   bool lines, const Labels& labels) {
  std::deque<Window> windows;
  std::vector<NamedWindow> parts;
  for (const NamedWindow& boot : boots) {
    for (Window& piece : CutAtClockSteps(boot.window))
      parts.push_back({windows.emplace_back(std::move(piece)), boot.symbolizer, boot.filter});
  }
  const ProfileSpec spec{.own_lines = lines,
                         .holders = true,
                         .most_slices = most_slices,
                         .round_slices = true,
                         .rows_by_slice = true,
                         .long_rows = true};
  PROFD_ASSIGN(JoinedProfile joined, BuildProfileOfBoots(spec, parts));
  joined.profile.remarks = ProfileWarnings(joined.profile, spec, parts.back().filter);
  const uint64_t samples = joined.profile.samples;
  return SampleSheet{WriteSheet(std::move(joined), labels), samples};
}

}  // namespace profd
