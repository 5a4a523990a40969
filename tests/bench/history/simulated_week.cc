#include "bench/history/simulated_week.h"

#include <fmt/core.h>

#include <random>

#include "bench/history/simulated_host.h"
#include "daemon/keep/history/history.h"
#include "lib/explain/summarizer.h"
#include "lib/symbols/symbolizer.h"
#include "support/check.h"
#include "support/recording.h"

namespace profd::test {
namespace {

constexpr Nanos kIncidentEvery = 7 * kHour;
constexpr Nanos kIncidentAt = kMinute;  // In its segment.
constexpr Nanos kIncidentLength = 12 * kSecond;
constexpr Nanos kPass = kSecond / 9;
constexpr int kIdlePrograms = 100;
constexpr int kIdleThreads = 2000;
constexpr int kConvoyThreads = 12;

uint32_t ThreadOf(SegmentWriter& writer, int32_t pid, int32_t tid, const std::string& name) {
  DictionaryWriter& dictionary = writer.dictionary();
  const uint32_t process = dictionary.InternProcess({.key = {pid, 1}, .name = name});
  return dictionary.InternThread({process, tid, name, dictionary.InternCgroup({1, "/"})});
}

void AddWait(SegmentWriter& writer, int32_t pid, int32_t tid, const std::string& name, Wait wait,
             Nanos end) {
  DictionaryWriter& dictionary = writer.dictionary();
  const uint32_t module = dictionary.InternSharedModule(dictionary.InternBinary(
      {{BinaryKind::kJava, fmt::format("com.example.Pool{}.take", tid % 2)}}));
  wait.thread = ThreadOf(writer, pid, tid, name);
  wait.stack = dictionary.InternStack(std::array{FrameKey{module, 0}});
  writer.waits().Add({wait.since, tid, wait});
  writer.waits().Add({end, tid});
}

// Pools of idle threads, and one incident. Each has its own program, so none is a repeat.
Segment SegmentWith(const std::string& kind, const std::string& name) {
  return SimulateSegment([&](SegmentWriter& writer) {
    const Nanos begin = writer.sealed().header->begin;
    const Nanos end = begin + kSimulatedSegment;
    for (Nanos pass = begin; pass < end; pass += kPass) writer.waits().AddPass(pass);
    for (int i = 0; i < kIdleThreads; ++i) {
      const int program = i * kIdlePrograms / kIdleThreads;
      AddWait(writer, 5000 + program, 10'000 + i, fmt::format("agent-{}", program),
              {.kind = {WaitReason::kCondition, true, true}, .since = begin}, end);
    }
    const Nanos from = begin + kIncidentAt;
    for (int i = 0; kind == "lock" && i < kConvoyThreads; ++i) {
      AddWait(writer, 4000, 4001 + i, name,
              {.holder = ThreadOf(writer, 4000, 4000, name),
               .kind = {WaitReason::kLock},
               .since = from},
              from + kIncidentLength);
    }
    for (Nanos time = from; !kind.empty() && time < from + kIncidentLength; time += kSecond / 99) {
      AddSample(writer, {.time = time, .pid = 4000, .comm = name, .period = kSecond / 99});
    }
  });
}

Segment WithoutSamples(const Segment& segment) {
  return {segment.header, {std::make_shared<Block>(Block{segment.header->begin, segment.end()})}};
}

}  // namespace

std::vector<SimulatedIncident> WriteWeek(const std::string& state_dir, Nanos wall_end) {
  const Segment calm = SegmentWith("", "");
  const TablePtr table = NameFunctions(state_dir);
  Symbolizer names(calm.header->host.boot_id, [&](const std::string& /*key*/) { return table; });
  const SegmentSummary usual = Must(SummarizeSegment(calm, {}, names));
  std::mt19937_64 random(1);
  // Each series takes its seconds from the calm segment's, at random.
  const auto summarize = [&](const Segment& segment) -> Result<SegmentSummary> {
    if (segment.blocks.size() > 1) return SummarizeSegment(segment, {}, names);
    SegmentSummary summary{segment.header->begin, segment.end(), usual.series};
    for (auto& series : summary.series) std::ranges::shuffle(series.values, random);
    return summary;
  };
  const auto history = History::Open(
      state_dir, {.disk = 64 * kGiB, .max_age = kNever},
      {.disk = std::make_shared<UnsyncedDisk>(), .queue_bytes = kGiB, .summarize = summarize});
  const Nanos wall_offset = wall_end - kWeek - calm.header->begin;
  std::vector<SimulatedIncident> incidents;
  for (Nanos shift = 0; shift < kWeek; shift += kSimulatedSegment) {
    const bool eventful = shift % kIncidentEvery == kIncidentEvery / 2;
    if (eventful) {
      incidents.push_back(
          {wall_end - kWeek + shift + kIncidentAt, incidents.size() % 2 == 0 ? "lock" : "cpu"});
    }
    const Segment segment = Shifted(
        eventful ? SegmentWith(incidents.back().kind, fmt::format("job-{}", incidents.size()))
                 : WithoutSamples(calm),
        shift, wall_offset);
    for (const auto& block : segment.blocks)
      history->Add(segment.header, block, block == segment.blocks.back());
  }
  Must(history->Sync());
  return incidents;
}

}  // namespace profd::test
