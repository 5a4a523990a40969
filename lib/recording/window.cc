#include "lib/recording/window.h"

#include <algorithm>

#include "lib/base/cpu_list.h"
#include "lib/base/shortage.h"
#include "lib/recording/event_names.h"
#include "lib/recording/facts_collector.h"
#include "lib/recording/sample_codec.h"
#include "lib/recording/segment_reader.h"
#include "lib/recording/wait_samples.h"

namespace profd {
namespace {

// A process's end is noted in the dictionary some time after its last sample.
constexpr Nanos kDictionaryLookahead = kSecond;
// A long wait gives a sample for each such step. A reader that tells time spreads it over its
// passes.
constexpr Nanos kShortestWaitStep = kSecond;
constexpr Nanos kMostWaitSteps = 1000;

// A filter, decided once for each of a segment's threads, events and stacks.
class SampleSelector {
 public:
  SampleSelector(const Filter& filter, const SegmentHeader& header, const Dictionary& dictionary)
      : one_event_(filter.MeasuresThreadTime()), cpus_(kMaxCpus, filter.cpus.empty()) {
    for (const int cpu : filter.cpus) {
      if (cpu >= 0 && cpu < kMaxCpus) cpus_[cpu] = true;
    }
    // Two clocks would count the running time twice.
    bool has_clock = false;
    for (const EventInfo& event : header.events) {
      bool passes = filter.Matches(event);
      if (one_event_) {
        passes = passes && !has_clock && IsClockEvent(event.type, event.config);
        has_clock = has_clock || passes;
      }
      events_.push_back(passes);
    }
    events_.push_back(true);  // That of waits.
    for (const StoredThread& thread : dictionary.threads) {
      threads_.push_back(filter.Matches(thread, dictionary));
    }
    if (filter.no_kernel) FindUserStacks(dictionary);
  }

  // Leaves the samples of [begin, end) that pass.
  void Select(Nanos begin, Nanos end, std::vector<Sample>& samples) const {
    if (!user_stacks_.empty()) {
      for (Sample& sample : samples) sample.stack = user_stacks_[sample.stack];
    }
    std::erase_if(samples, [&](const Sample& sample) {
      return sample.time < begin || sample.time >= end || sample.stack == 0 ||
             !threads_[sample.thread] || !events_[sample.event] || !cpus_[sample.cpu];
    });
    if (!one_event_) return;
    for (Sample& sample : samples) sample.event = 0;
  }

 private:
  void FindUserStacks(const Dictionary& dictionary) {
    user_stacks_.resize(dictionary.nodes.size());
    for (uint32_t node = 1; node < user_stacks_.size(); ++node) {
      const auto [parent, frame] = dictionary.nodes[node];
      const StoredBinary& binary = dictionary.binaries[dictionary.frames[frame].binary];
      user_stacks_[node] = InKernel(binary.file.kind) ? user_stacks_[parent] : node;
    }
  }

  bool one_event_;
  std::vector<bool> cpus_;
  std::vector<bool> events_;
  std::vector<bool> threads_;
  std::vector<uint32_t> user_stacks_;  // By node. Empty if the kernel's frames stay.
};

Nanos EndOfPart(const Window& window, size_t place) {
  return std::min(window.end, window.segments[place].end);
}

// Null if it is damaged.
Result<std::shared_ptr<const SegmentReader>> OpenSegment(const Window& window, size_t place,
                                                         bool with_waits, KeptSegments* kept,
                                                         FactsCollector* facts) {
  if (kept != nullptr && place < kept->readers.size() && kept->readers[place]) {
    return kept->readers[place];
  }
  PROFD_ASSIGN(std::optional<Segment> segment, LoadSegment(window.segments[place]));
  if (facts != nullptr) PROFD_TRY(facts->Add(window.segments[place], segment));
  if (!segment) return nullptr;
  const Nanos until = EndOfPart(window, place) + kDictionaryLookahead;
  PROFD_ASSIGN(SegmentReader opened, SegmentReader::Open(*std::move(segment), until, with_waits));
  if (facts != nullptr) PROFD_TRY(facts->AddParts(opened.segment(), opened.dictionary()));
  auto reader = std::make_shared<const SegmentReader>(std::move(opened));
  if (kept != nullptr && reader->bytes() <= kept->room) {
    kept->room -= reader->bytes();
    kept->readers.resize(window.segments.size());
    kept->readers[place] = reader;
  }
  return reader;
}

// Gives the visitor a block's CPU samples, with its waits among them in time order.
Status VisitMerged(std::span<const Sample> running, WaitSamples& waits, Nanos until,
                   const SampleSelector& selector, SampleVisitor& visitor) {
  std::vector<Sample> waiting;
  std::vector<Sample> merged;
  while (waits.next_time() < until) {
    waits.Take(until, waiting);
    selector.Select(0, kNever, waiting);
    const auto later = std::ranges::lower_bound(running, waits.next_time(), {}, &Sample::time);
    merged.clear();
    std::ranges::merge(std::span(running.begin(), later), waiting, std::back_inserter(merged), {},
                       &Sample::time, &Sample::time);
    running = {later, running.end()};
    if (!merged.empty()) PROFD_TRY(visitor.OnSamples(merged));
  }
  return running.empty() ? Status() : visitor.OnSamples(running);
}

Status Visit(const Window& window, const Filter& filter, SampleVisitor& visitor, KeptSegments* kept,
             FactsCollector* facts) {
  std::vector<Sample> samples;
  for (size_t place = 0; place < window.segments.size(); ++place) {
    PROFD_ASSIGN(const auto opened, OpenSegment(window, place, filter.ReadsWaits(), kept, facts));
    if (!opened) continue;
    const SegmentReader& reader = *opened;
    const Nanos end = EndOfPart(window, place);
    SegmentHeader header = *reader.segment().header;
    const SampleSelector selector(filter, header, reader.dictionary());
    WaitSamples waits(
        reader.dictionary(), std::max(window.begin, header.begin),
        std::min(end, reader.segment().end()),
        std::max(kShortestWaitStep, (window.held_end() - window.held_begin()) / kMostWaitSteps),
        header.events.size());
    if (filter.MeasuresThreadTime()) header.events = {ThreadTimeEvent(filter.measure)};
    PROFD_TRY(visitor.OnSegment(header, reader.dictionary()));
    for (const auto& block : reader.segment().blocks) {
      if (block->end <= window.begin || block->begin >= end) continue;
      PROFD_TRY(CheckCancelled(window));
      PROFD_ASSIGN(const Notes notes, DecodeNotes(*block));
      for (const TextPoke& poke : notes.text_pokes) {
        if (poke.time >= window.begin && poke.time < end) visitor.OnTextPoke(poke);
      }
      PROFD_ASSIGN(const std::vector<ExecCount> execs, reader.ReadExecs(*block));
      for (const ExecCount& exec : execs) {
        if (exec.time >= window.begin && exec.time < end &&
            filter.Matches(exec, reader.dictionary())) {
          visitor.OnExecs(exec);
        }
      }
      if (filter.ReadsRunning()) PROFD_TRY(reader.ReadSamples(*block, samples));
      selector.Select(window.begin, end, samples);
      PROFD_TRY(VisitMerged(samples, waits, block->end, selector, visitor));
    }
  }
  return {};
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

Window PartOf(Window window, Nanos begin, Nanos end) {
  window.begin = std::max(window.begin, begin);
  window.end = std::min(window.end, end);
  std::erase_if(window.segments, [&](const SegmentRef& ref) {
    return ref.end <= window.begin || ref.begin >= window.end;
  });
  return window;
}

Status CheckCancelled(const Window& window) {
  if (window.cancelled && window.cancelled()) return Error{Code::kCancelled, "cancelled"};
  return {};
}

Result<std::shared_ptr<const SegmentHeader>> LatestHeader(const Window& window) {
  for (auto ref = window.segments.rbegin(); ref != window.segments.rend(); ++ref) {
    PROFD_ASSIGN(const std::optional<Segment> segment, LoadSegment(*ref));
    if (segment) return segment->header;
  }
  return nullptr;
}

Result<WindowFacts> ReadFacts(const Window& window, const Filter& filter) {
  FactsCollector facts(window, filter);
  for (const SegmentRef& ref : window.segments) {
    PROFD_TRY(CheckCancelled(window));
    PROFD_ASSIGN(const std::optional<Segment> segment, LoadSegment(ref));
    PROFD_TRY(facts.Add(ref, segment));
    if (!segment || !FactsCollector::HasParts(*segment)) continue;
    PROFD_ASSIGN(const Dictionary entries, SegmentReader::ReadEntries(*segment));
    PROFD_TRY(facts.AddParts(*segment, entries));
  }
  return facts.Finish();
}

Status ReadSamples(const Window& window, const Filter& filter, SampleVisitor& visitor,
                   KeptSegments* kept) {
  return Visit(window, filter, visitor, kept, nullptr);
}

Result<WindowFacts> ReadFactsAndSamples(const Window& window, const Filter& filter,
                                        SampleVisitor& visitor) {
  FactsCollector facts(window, filter);
  PROFD_TRY(Visit(window, filter, visitor, nullptr, &facts));
  return facts.Finish();
}

}  // namespace profd
