#include "lib/recording/window.h"

#include <algorithm>

#include "lib/base/cpu_list.h"
#include "lib/base/shortage.h"
#include "lib/recording/sample_codec.h"
#include "lib/recording/segment_reader.h"

namespace profd {
namespace {

constexpr size_t kMostVitals = 4096;
constexpr size_t kMostHoles = 4096;
// Converting between clocks is a little inexact, which must not show as a hole.
constexpr Nanos kShortestGap = kMillisecond;
// A process's end is noted in the dictionary some time after its last sample.
constexpr Nanos kDictionaryLookahead = kSecond;

Status CheckCancelled(const Window& window) {
  if (window.cancelled && window.cancelled()) return Error{Code::kCancelled, "cancelled"};
  return {};
}

// Clips holes to the window, and joins ever more distant ones to bound their number.
class HoleList {
 public:
  explicit HoleList(const Window& window) : begin_(window.begin), end_(window.end) {}

  void Add(Hole hole) {
    const bool instant = hole.begin == hole.end;
    if (hole.begin >= end_ || hole.end < begin_ || (hole.end == begin_ && !instant)) return;
    hole.begin = std::max(hole.begin, begin_);
    hole.end = std::min(hole.end, end_);
    AppendHole(holes_, hole, gap_);
    while (holes_.size() > kMostHoles && gap_ < end_ - begin_) {
      gap_ = std::max(gap_ * 4, kSecond);
      for (const Hole& old : std::exchange(holes_, {})) AppendHole(holes_, old, gap_);
    }
  }

  void AddGap(HoleCause cause, Nanos begin, Nanos end) {
    if (std::min(end, end_) - std::max(begin, begin_) >= kShortestGap) Add({cause, begin, end});
  }

  std::vector<Hole> Finish() {
    std::ranges::stable_sort(holes_, {}, &Hole::begin);
    return std::move(holes_);
  }

 private:
  Nanos begin_;
  Nanos end_;
  Nanos gap_ = 0;
  std::vector<Hole> holes_;
};

// Averages vital signs over buckets that are wide enough to bound their number.
class VitalsSeries {
 public:
  VitalsSeries(Nanos begin, Nanos end)
      : begin_(begin), end_(end), width_((end - begin) / kMostVitals + 1) {}

  void Add(const Vitals& vitals) {
    if (vitals.time <= begin_ || vitals.time > end_) return;
    const auto bucket = [&](Nanos time) { return (time - begin_) / width_; };
    if (points_.empty() || bucket(vitals.time) > bucket(points_.back().time)) {
      points_.push_back(vitals);
      averaged_ = 1;
      return;
    }
    Vitals& point = points_.back();
    point.time = std::max(point.time, vitals.time);
    ++averaged_;
    for (const auto sign : kVitalSigns) {
      if (point.*sign < 0) point.*sign = vitals.*sign;
      if (vitals.*sign >= 0) point.*sign += (vitals.*sign - point.*sign) / averaged_;
    }
  }

  std::vector<Vitals> Finish() { return std::move(points_); }

 private:
  Nanos begin_;
  Nanos end_;
  Nanos width_;
  float averaged_ = 0;
  std::vector<Vitals> points_;
};

// A filter, decided once for each of a segment's threads and events.
class SampleSelector {
 public:
  SampleSelector(const Filter& filter, const SegmentHeader& header, const Dictionary& dictionary)
      : cpus_(kMaxCpus, filter.cpus.empty()) {
    for (const int cpu : filter.cpus) {
      if (cpu >= 0 && cpu < kMaxCpus) cpus_[cpu] = true;
    }
    for (const EventInfo& event : header.events) events_.push_back(filter.Matches(event));
    for (const StoredThread& thread : dictionary.threads) {
      threads_.push_back(filter.Matches(thread, dictionary));
    }
  }

  bool Passes(const Sample& sample) const {
    return threads_[sample.thread] && events_[sample.event] && cpus_[sample.cpu];
  }

 private:
  std::vector<bool> cpus_;
  std::vector<bool> events_;
  std::vector<bool> threads_;
};

Nanos EndOfPart(const Window& window, size_t place) {
  return std::min(window.end, window.segments[place].end);
}

// Null if it is damaged.
Result<std::shared_ptr<const SegmentReader>> OpenSegment(const Window& window, size_t place,
                                                         KeptSegments* kept) {
  if (kept != nullptr && place < kept->readers.size() && kept->readers[place]) {
    return kept->readers[place];
  }
  PROFD_ASSIGN(std::optional<Segment> segment, LoadSegment(window.segments[place]));
  if (!segment) return nullptr;
  const Nanos until = EndOfPart(window, place) + kDictionaryLookahead;
  PROFD_ASSIGN(SegmentReader opened, SegmentReader::Open(*std::move(segment), until));
  auto reader = std::make_shared<const SegmentReader>(std::move(opened));
  if (kept != nullptr && reader->bytes() <= kept->room) {
    kept->room -= reader->bytes();
    kept->readers.resize(window.segments.size());
    kept->readers[place] = reader;
  }
  return reader;
}

}  // namespace

Result<std::optional<Segment>> LoadSegment(const SegmentRef& ref) {
  if (*ref.first_blocks == SegmentRef::kUnreadable) return std::nullopt;
  Result<Segment> segment = ref.load();
  // kUnimplemented is a newer format, which is no damage either.
  if (!segment.ok() &&
      (IsShortage(segment.error()) || segment.error().code == Code::kUnimplemented)) {
    return segment.error();
  }
  const int64_t blocks = segment.ok() ? std::ssize(segment->blocks) : SegmentRef::kUnreadable;
  int64_t first = SegmentRef::kNotLoaded;
  if (ref.first_blocks->compare_exchange_strong(first, blocks)) first = blocks;
  if (blocks < first) {
    return Error{Code::kUnavailable,
                 "part of the recording became unreadable during the query (" +
                     (segment.ok() ? "a file was cut short or damaged" : segment.error().message) +
                     "); ask again"};
  }
  if (first == SegmentRef::kUnreadable) return std::nullopt;
  segment->blocks.resize(first);
  return *std::move(segment);
}

SegmentRef PinSegment(Segment segment) {
  const SegmentHeader& header = *segment.header;
  SegmentRef ref{header.begin, segment.end(), header.wall_offset, header.run_started};
  ref.load = [segment = std::move(segment)]() -> Result<Segment> { return segment; };
  return ref;
}

Result<WindowFacts> ReadFacts(const Window& window) {
  WindowFacts facts;
  facts.held_begin = std::max(window.begin, window.segments.front().begin);
  facts.held_end = std::min(window.end, window.segments.back().end);
  HoleList holes(window);
  VitalsSeries vitals(facts.held_begin, facts.held_end);
  Nanos covered = window.begin;
  for (const SegmentRef& ref : window.segments) {
    PROFD_TRY(CheckCancelled(window));
    holes.AddGap(HoleCause::kNotRecording, covered, std::min(ref.run_started, ref.begin));
    holes.AddGap(HoleCause::kEvicted, std::max(covered, ref.run_started), ref.begin);
    covered = ref.end;
    PROFD_ASSIGN(const std::optional<Segment> segment, LoadSegment(ref));
    holes.AddGap(HoleCause::kDamaged, segment ? segment->end() : ref.begin, ref.end);
    if (!segment) continue;

    facts.host = segment->header->host;
    for (const EventInfo& event : segment->header->events) {
      const auto known = std::ranges::find(facts.events, event.name, &EventInfo::name);
      (known == facts.events.end() ? facts.events.emplace_back() : *known) = event;
    }
    // A note may be learned, and so stored, a little before or after the time that it is about.
    for (const auto& block : segment->blocks) {
      PROFD_ASSIGN(const Notes notes, DecodeNotes(*block));
      for (const Hole& hole : notes.holes) holes.Add(hole);
      for (const Vitals& point : notes.vitals) vitals.Add(point);
    }
  }
  if (facts.events.empty()) {
    return Error{Code::kDataLoss,
                 "everything recorded in this window is damaged on disk; try a wider window"};
  }
  holes.AddGap(HoleCause::kNotRecording, covered, window.end);
  facts.holes = holes.Finish();
  facts.vitals = vitals.Finish();
  return facts;
}

Status ReadSamples(const Window& window, const Filter& filter, SampleVisitor& visitor,
                   KeptSegments* kept) {
  std::vector<Sample> samples;
  for (size_t place = 0; place < window.segments.size(); ++place) {
    PROFD_ASSIGN(const auto opened, OpenSegment(window, place, kept));
    if (!opened) continue;
    const SegmentReader& reader = *opened;
    const Nanos end = EndOfPart(window, place);
    const SegmentHeader& header = *reader.segment().header;
    const SampleSelector selector(filter, header, reader.dictionary());
    PROFD_TRY(visitor.OnSegment(header, reader.dictionary()));
    for (const auto& block : reader.segment().blocks) {
      if (block->end <= window.begin || block->begin >= end) continue;
      PROFD_TRY(CheckCancelled(window));
      PROFD_ASSIGN(const Notes notes, DecodeNotes(*block));
      for (const TextPoke& poke : notes.text_pokes) {
        if (poke.time >= window.begin && poke.time < end) visitor.OnTextPoke(poke);
      }
      PROFD_TRY(reader.ReadSamples(*block, samples));
      std::erase_if(samples, [&](const Sample& sample) {
        return sample.time < window.begin || sample.time >= end || !selector.Passes(sample);
      });
      if (!samples.empty()) PROFD_TRY(visitor.OnSamples(samples));
    }
  }
  return {};
}

}  // namespace profd
