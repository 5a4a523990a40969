// Summaries, and the search of long windows in them.
#include "lib/explain/scan.h"

#include <fstream>

#include "daemon/keep/history/history.h"
#include "lib/base/file.h"
#include "lib/explain/comparison.h"
#include "lib/explain/summarizer.h"
#include "story.h"
#include "support/paths.h"

namespace profd::test {
namespace {

using explain::Symptom;
using testing::IsEmpty;

constexpr Nanos kSegment = 2 * kMinute;

// Of one series, from summaries alone: a segment that is loaded is a failure.
std::vector<Symptom> SymptomsOf(Nanos length, const std::function<float(Nanos)>& value,
                                Signal signal = Signal::kCpu) {
  Window window{"boot-a", 0, length};
  for (Nanos begin = 0; begin < length; begin += kSegment) {
    SegmentSummary summary{begin, begin + kSegment, {{{{"api"}, "/", signal}}}};
    for (Nanos time = begin; time < summary.end; time += kSecond)
      summary.series[0].values.push_back(value(time));
    window.segments.push_back(
        {.begin = begin, .end = summary.end, .load_summary = [summary] { return summary; }});
  }
  Symbolizer names("boot-a", [](const std::string&) { return nullptr; });
  return Must(explain::ScanWindow(window, {0, length}, {}, names)).symptoms;
}

class Scan : public testing::Test {
 protected:
  float Sampled(double cores) {
    return static_cast<float>(std::poisson_distribution(99 * cores)(random_)) / 99;
  }

  // The rate jumps to a random level for a random time, and has random bursts on top.
  std::function<float(Nanos)> Wandering(int kind) {
    return [this, kind, level = 0.4, burst = false](Nanos /*time*/) mutable {
      std::uniform_real_distribution<double> chance;
      if (chance(random_) < 1.0 / (2 + kind % 20)) level = 0.1 + 0.6 * chance(random_);
      burst = chance(random_) < (burst ? 0.5 : 0.01 * (kind % 4));
      return Sampled(level + (burst ? 0.7 : 0));
    };
  }

  std::mt19937_64 random_{1};
};

TEST_F(Scan, FindsSixSecondsOfADayWhereverTheyLie) {
  for (const Nanos start :
       {10 * kSecond, 80 * kMinute - 3 * kSecond, 90 * kMinute, kDay - 10 * kSecond}) {
    const auto symptoms = SymptomsOf(kDay, [&](Nanos time) {
      return Sampled(time >= start && time < start + 6 * kSecond ? 1.5 : 0.5);
    });
    ASSERT_EQ(symptoms.size(), 1) << start;
    EXPECT_EQ(symptoms[0].span.begin, start);
    EXPECT_EQ(symptoms[0].span.length(), 6 * kSecond);
  }
}

TEST_F(Scan, AnEpisodeOfHoursHasItsExactStartAndItsEnd) {
  constexpr Nanos kStart = 3 * kHour + 17 * kSecond;
  const auto symptoms = SymptomsOf(
      kDay, [&](Nanos time) { return Sampled(time >= kStart && time < 9 * kHour ? 2 : 0.5); });
  ASSERT_EQ(symptoms.size(), 1);
  EXPECT_EQ(symptoms[0].span.begin, kStart);
  EXPECT_NEAR(ToSeconds(symptoms[0].span.end), ToSeconds(9 * kHour), 60);
  EXPECT_FALSE(symptoms[0].ongoing);
}

// A small part of a second is too little to be told from the calm seconds after it.
TEST_F(Scan, AnEpisodeTakesInNoCalmSecondWhereverInASecondItEnds) {
  constexpr float kThreads = 8;
  constexpr Nanos kStep = 10 * kMillisecond;
  for (const float before : {0.0F, 0.2F}) {
    for (Nanos end = kSegment - 4 * kSecond; end < kSegment - kSecond; end += kStep) {
      const explain::Span convoy{end - 5 * kSecond, end};
      const auto waiting = [&](Nanos time) {
        const auto share = static_cast<float>(convoy.Within({time, time + kSecond}).seconds());
        return time + kSecond <= convoy.begin ? before : kThreads * share;
      };
      const auto symptoms = SymptomsOf(kSegment, waiting, Signal::kWait);
      ASSERT_FALSE(symptoms.empty()) << end;
      EXPECT_GT(symptoms[0].span.begin, convoy.begin - kSecond) << end;
      EXPECT_LT(symptoms[0].span.end, convoy.end + kSecond) << end;
    }
  }
}

// In a week, a step of the overview is six minutes.
TEST_F(Scan, TheSamplesOfAnEpisodeFromTheOverviewAreTakenAfterItsFirstStep) {
  const Symptom symptom{.span = {kHour, kHour + 12 * kMinute}, .step = 6 * kMinute};
  const Window window;
  const Filter all;
  Symbolizer names("boot-a", [](const std::string&) { return nullptr; });
  const explain::Evidence evidence(window, all, all, names, {});
  EXPECT_EQ(explain::Comparison(evidence, symptom).focus().begin, kHour + 6 * kMinute);
}

TEST_F(Scan, ALeakOfADayIsOneSymptom) {
  const auto size = [](Nanos time) {
    return time % (5 * kMinute) == 0 ? 500 + static_cast<float>(ToSeconds(time)) / 100 : 0;
  };
  const auto symptoms = SymptomsOf(kDay, size, Signal::kResident);
  ASSERT_EQ(symptoms.size(), 1);
  EXPECT_NEAR(symptoms[0].level - symptoms[0].usual, 860, 10);
}

TEST_F(Scan, AnHourlyJobIsRoutine) {
  EXPECT_THAT(SymptomsOf(kDay,
                         [&](Nanos time) {
                           return Sampled((time + kMinute) % kHour < 8 * kSecond ? 1.5 : 0.5);
                         }),
              IsEmpty());
}

TEST_F(Scan, HalfHoursOfNoiseSeldomGiveASymptom) {
  constexpr int kRuns = 100;
  size_t symptoms = 0;
  for (int run = 0; run < kRuns; ++run) symptoms += SymptomsOf(30 * kMinute, Wandering(run)).size();
  EXPECT_LE(symptoms, kRuns / 10);
}

TEST_F(Scan, ASpikeInThatNoiseIsMostlyFound) {
  constexpr int kRuns = 100;
  constexpr explain::Span kSpike{4 * kMinute, 4 * kMinute + 20 * kSecond};
  int found = 0;
  for (int run = 0; run < kRuns; ++run) {
    const auto noise = Wandering(run);
    const auto symptoms = SymptomsOf(
        6 * kMinute, [&](Nanos time) { return noise(time) + (kSpike.Holds(time) ? 1.0F : 0); });
    found += std::ranges::any_of(symptoms, [&](const Symptom& one) {
      return one.span.Overlaps(kSpike) && one.span.length() < kMinute;
    });
  }
  EXPECT_GE(found, kRuns * 8 / 10);
}

TEST_F(Scan, AFloodOfExitsIsDeclaredAndHidesNoStandingWait) {
  SegmentSummary summary{0, kSegment};
  const auto add = [&](SeriesKey key) {
    summary.series.push_back({std::move(key), {}, std::vector<float>(summary.steps(), 1)});
  };
  for (int i = 0; i < 500; ++i) add({{"job" + std::to_string(i)}, "/", Signal::kEnds});
  for (int i = 0; i < 20; ++i)
    add({{"db" + std::to_string(i)}, "/", Signal::kLongWait, WaitReason::kLock});
  Window window{"boot-a", 0, kSegment};
  window.segments.push_back({.end = kSegment, .load_summary = [&] { return summary; }});
  Symbolizer names("boot-a", [](const std::string&) { return nullptr; });

  const explain::Scan scan = Must(explain::ScanWindow(window, {0, kSegment}, {}, names));
  EXPECT_EQ(std::ranges::count_if(scan.symptoms, &Symptom::standing), 20);
  EXPECT_THAT(scan.remarks, testing::Contains(testing::HasSubstr("ask for less time")));
}

TEST_F(Story, TheHistoryStoresASummaryThatIsReadWithoutTheSegment) {
  scene_.Play(Api("main;export_all"));
  scene_.writer().Add(Hole{HoleCause::kLostSamples, kFrom, kTo, 1, 7});
  scene_.Seal(kLength);
  const Segment& segment = scene_.writer().sealed();
  const auto summarize = [&](const Segment& ended) {
    return SummarizeSegment(ended, {}, scene_.symbolizer());
  };
  const TempDir state;
  const auto history = History::Open(state.path(), {}, {.summarize = summarize});
  history->Add(segment.header, segment.blocks[0], true);
  Must(history->Sync());
  EXPECT_EQ(history->GetStatus().queued_bytes, 0);

  const SegmentRef ref = history->Find("boot-a", 0, kLength).at(0);
  const SegmentSummary stored = ref.load_summary().value();
  const SegmentSummary made = Must(summarize(Must(ref.load())));
  EXPECT_EQ(stored.holes, made.holes);
  ASSERT_EQ(stored.series.size(), made.series.size());
  for (size_t i = 0; i < made.series.size(); ++i) {
    EXPECT_EQ(stored.series[i].key, made.series[i].key);
    EXPECT_THAT(stored.series[i].values,
                testing::Pointwise(testing::FloatNear(0.006), made.series[i].values));
  }

  std::fstream(state / "history/0000000001-0.seg").seekp(-20, std::ios::end) << "damage";
  EXPECT_FALSE(ref.load_summary().has_value());
}

}  // namespace
}  // namespace profd::test
