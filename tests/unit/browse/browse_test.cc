// Sheets of recordings whose every sample is known.
#include "lib/browse/browse.h"

#include <gmock/gmock.h>

#include <numeric>

#include "lib/base/bytes.h"
#include "lib/base/proto_time.h"
#include "lib/explain/summarizer.h"
#include "lib/query/profile_builder.h"
#include "support/scene.h"

namespace profd::test {
namespace {

using testing::Each;
using testing::ElementsAre;

constexpr Nanos kWallOffset = 1'700'000'000 * kSecond;

std::vector<uint64_t> Column(const std::string& bytes) {
  std::vector<uint64_t> numbers;
  for (ByteReader in(bytes); !in.empty();) numbers.push_back(in.Varint());
  return numbers;
}

// In seconds, by slice.
std::vector<double> WeightsOf(const v1::Sheet& sheet, const std::string& process) {
  std::vector<double> weights(Column(sheet.slice_recorded()).size());
  const auto [steps, extents, entries, cells, tasks, processes] = std::tuple(
      Column(sheet.cell_slice_steps()), Column(sheet.cell_extents()), Column(sheet.cell_entries()),
      Column(sheet.cell_weights()), Column(sheet.entry_tasks()), Column(sheet.task_processes()));
  for (size_t cell = 0, slice = 0; cell < cells.size(); ++cell) {
    slice += steps[cell];
    if (sheet.texts(static_cast<int>(processes[tasks[entries[cell]]])) != process) continue;
    for (size_t i = 0; i < extents[cell]; ++i)
      weights.at(slice + i) +=
          ToSeconds(static_cast<Nanos>(cells[cell] * sheet.weight_unit() / extents[cell]));
  }
  return weights;
}

double Sum(const std::vector<double>& values) { return std::reduce(values.begin(), values.end()); }

class Browsing : public testing::Test {
 protected:
  // A minute in which app runs on half a core, and db waits for the disk from 10 s to 40 s.
  Browsing() {
    scene_.PlayExactly({.comm = "app", .stack = "main;work", .to = kMinute}, 3000);
    for (Nanos time = 50 * kMillisecond; time < kMinute; time += 100 * kMillisecond)
      scene_.writer().waits().AddPass(time);
    scene_.PlayWait(
        {.comm = "db", .stack = "main;flush", .from = 10 * kSecond, .to = 40 * kSecond, .pid = 7},
        {WaitReason::kDisk});
    scene_.Seal(kMinute);
  }

  // The minute, repeated. From minute `step_at` on, the wall clock is an hour ahead.
  Recording Minutes(int count, Measure measure = Measure::kCpu, int step_at = INT32_MAX) {
    std::vector<Segment> segments;
    for (int i = 0; i < count; ++i)
      segments.push_back(
          Shifted(scene_.writer().sealed(), i * kMinute, kWallOffset + (i < step_at ? 0 : kHour)));
    Recording recording{
        WindowOver(segments), {.measure = measure}, [this] { return scene_.NewSymbolizer(); }};
    for (size_t i = 0; i < segments.size(); ++i) {
      recording.window.segments[i].load_summary = [this, segment = segments[i]] {
        return Must(SummarizeSegment(segment, {}, scene_.symbolizer()));
      };
    }
    return recording;
  }

  static v1::Sheet SheetOf(const Recording& recording, bool all_stacks = false) {
    v1::BrowseRequest request;
    request.set_all_stacks(all_stacks);
    return Must(Browse({&recording, 1}, request));
  }

  Scene scene_;
};

TEST_F(Browsing, ALongWaitIsOneCell) {
  const v1::Sheet sheet = SheetOf(Minutes(1, Measure::kWaits));
  EXPECT_EQ(NanosOf(sheet.step()), 100 * kMillisecond);
  EXPECT_THAT(Column(sheet.cell_slice_steps()), ElementsAre(100));
  EXPECT_THAT(Column(sheet.cell_extents()), ElementsAre(300));
  EXPECT_THAT(Column(sheet.cell_samples()), ElementsAre(300));
  EXPECT_NEAR(Sum(WeightsOf(sheet, "db")), 30, 1e-6);
}

TEST_F(Browsing, SummariesGiveTheTimelineThatSamplesGive) {
  for (const Measure measure : {Measure::kCpu, Measure::kWaits, Measure::kWall}) {
    const Recording recording = Minutes(45, measure);
    const v1::Sheet summarized = SheetOf(recording);
    const v1::Sheet sampled = SheetOf(recording, true);
    ASSERT_TRUE(summarized.from_summaries());
    ASSERT_FALSE(sampled.from_summaries());
    EXPECT_EQ(summarized.slice_recorded(), sampled.slice_recorded());
    for (const char* process : {"app", "db"})
      EXPECT_THAT(WeightsOf(summarized, process),
                  testing::Pointwise(testing::DoubleNear(0.02), WeightsOf(sampled, process)));
  }
}

TEST_F(Browsing, OnlyALongAndUnfilteredWindowComesFromSummaries) {
  EXPECT_EQ(NanosOf(SheetOf(Minutes(42)).longest_with_stacks()), 41 * kMinute);
  EXPECT_FALSE(SheetOf(Minutes(41)).from_summaries());
  Recording filtered = Minutes(42);
  filtered.filter.pids = {7};
  EXPECT_FALSE(SheetOf(filtered).from_summaries());
  EXPECT_EQ(Sum(WeightsOf(SheetOf(filtered), "app")), 0);
}

TEST_F(Browsing, TimeStaysAtItsOwnWallTimeAcrossAClockStep) {
  for (const bool all_stacks : {false, true}) {
    const v1::Sheet sheet = SheetOf(Minutes(60, Measure::kCpu, 30), all_stacks);
    EXPECT_EQ(NanosOf(sheet.start()), kWallOffset);
    ASSERT_EQ(NanosOf(sheet.step()), 10 * kSecond);
    const std::vector<double> weights = WeightsOf(sheet, "app");
    ASSERT_EQ(weights.size(), 720);
    EXPECT_THAT(std::vector(weights.begin() + 180, weights.begin() + 540), Each(0));
    EXPECT_NEAR(Sum(weights), 1800, 1);
  }
}

TEST_F(Browsing, ASavedPageKeepsWallTimesAcrossAClockStepToo) {
  const Recording recording = Minutes(60, Measure::kCpu, 30);
  const NamedWindow boot{recording.window, scene_.symbolizer(), recording.filter};
  const v1::Sheet sheet = Must(SheetOfSamples({&boot, 1}, 1000, false, {})).sheet;
  ASSERT_EQ(NanosOf(sheet.step()), 10 * kSecond);
  const std::vector<double> weights = WeightsOf(sheet, "app");
  ASSERT_EQ(weights.size(), 720);
  EXPECT_THAT(std::vector(weights.begin() + 180, weights.begin() + 540), Each(0));
}

TEST_F(Browsing, EndsWhenCancelled) {
  for (const int minutes : {1, 45}) {
    Recording recording = Minutes(minutes);
    recording.window.cancelled = [] { return true; };
    EXPECT_EQ(Browse({&recording, 1}, {}).error().code, Code::kCancelled);
  }
}

TEST(LongRows, KeepTheirTotalWhenResampled) {
  Scene scene;
  std::mt19937_64 random(1);
  for (Nanos time = 50 * kMillisecond; time < kMinute; time += 100 * kMillisecond)
    scene.writer().waits().AddPass(time);
  for (int32_t tid = 1000; tid < 4000; ++tid) {
    const auto from = static_cast<Nanos>(random() % 50) * kSecond;
    scene.PlayWait({.stack = "main;f" + std::to_string(tid),
                    .from = from,
                    .to = from + static_cast<Nanos>(1 + random() % 9) * kSecond,
                    .tid = tid},
                   {WaitReason::kDisk});
  }
  scene.Seal(kMinute);
  const auto total_with = [&](ProfileSize limit, bool resampled) {
    const ProfileSpec spec{
        .most_slices = 600, .rows_by_slice = true, .long_rows = true, .limit = limit};
    const Profile profile =
        Must(BuildProfile(spec, scene.Whole(), {.measure = Measure::kWaits}, scene.symbolizer()))
            .profile;
    EXPECT_EQ(profile.resolution > 1, resampled);
    uint64_t total = 0;
    for (const Profile::Row& row : profile.rows) {
      EXPECT_LE(row.slice + row.extent, profile.slices.size());
      total += row.weight;
    }
    return total;
  };
  EXPECT_EQ(total_with({400, 1000, kMiB}, true), total_with(kProfileLimit, false));
}

}  // namespace
}  // namespace profd::test
