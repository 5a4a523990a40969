#include "lib/explain/summary_reader.h"

#include "lib/explain/summarizer.h"
#include "lib/recording/hole_list.h"

namespace profd {
namespace {

using explain::Span;

constexpr size_t kMostRemarks = 8;

// Empty if the segment is damaged.
Result<std::optional<SegmentSummary>> SummaryOf(const SegmentRef& ref, Span held,
                                                const Filter& universe, Symbolizer& symbolizer) {
  if (auto stored = ref.load_summary ? ref.load_summary() : std::nullopt;
      stored && stored->begin == ref.begin) {
    return stored;
  }
  PROFD_ASSIGN(const std::optional<Segment> segment, LoadSegment(ref));
  if (!segment || !held.Overlaps({segment->header->begin, segment->end()})) return std::nullopt;
  PROFD_ASSIGN(SegmentSummary summary,
               SummarizeSegment(*segment, universe, symbolizer, held.begin, held.end));
  return summary;
}

}  // namespace

Result<WindowFacts> ReadSummaries(
    const Window& window, Span asked, const Filter& universe, Symbolizer& symbolizer,
    const std::function<void(const SegmentRef&, const SegmentSummary&)>& visit) {
  const Span held{std::max<Nanos>(window.held_begin(), 0), window.held_end()};
  WindowFacts facts;
  HoleList holes({.begin = asked.begin, .end = asked.end});
  Nanos covered = asked.begin;
  for (const SegmentRef& ref : window.segments) {
    PROFD_TRY(CheckCancelled(window));
    holes.AddGapBefore(ref, std::exchange(covered, ref.end));
    PROFD_ASSIGN(const auto summary, SummaryOf(ref, held, universe, symbolizer));
    holes.AddGap(HoleCause::kDamaged, summary ? summary->end : ref.begin, ref.end);
    if (!summary || !held.Overlaps({summary->begin, summary->end})) continue;
    visit(ref, *summary);
    for (const Hole& hole : summary->holes) {
      if (!holes.full()) holes.Add(hole);
    }
    for (const std::string& remark : summary->remarks) {
      if (summary->end > asked.begin && facts.remarks.size() < kMostRemarks &&
          std::ranges::count(facts.remarks, remark) == 0) {
        facts.remarks.push_back(remark);
      }
    }
  }
  holes.AddGap(HoleCause::kNotRecording, covered, asked.end);
  facts.holes = holes.Finish();
  return facts;
}

}  // namespace profd
