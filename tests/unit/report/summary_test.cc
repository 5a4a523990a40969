// Top and diff, of one host and of several.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "lib/query/messages.h"
#include "lib/query/summaries.h"
#include "lib/query/summary_merger.h"
#include "support/scene.h"

namespace profd::test {
namespace {

constexpr Nanos kHalf = 20 * kSecond;
constexpr Nanos kEnd = 2 * kHalf;

v1::Top TopOf(Scene& scene, v1::Grouping by, uint32_t limit = 0, bool by_total = false) {
  v1::TopOptions options;
  options.set_by(by);
  options.set_limit(limit);
  options.set_sort_by_total(by_total);
  options.set_points(10);
  const Window window = scene.Whole();
  return Must(SummarizeTop({window, scene.symbolizer()}, options)).top();
}

// "name self total", in samples.
std::string RowsOf(const v1::Top& top) {
  std::string text;
  for (const v1::TopRow& row : top.rows()) {
    text += fmt::format("{} {} {}\n", row.name(), row.self().samples(), row.total().samples());
  }
  return text;
}

void PlayShop(Scene& scene) {
  constexpr Nanos kTo = 10 * kSecond;
  scene.PlayExactly({.comm = "web", .stack = "main;walk;walk;hash", .to = kTo, .cgroup = "/web"},
                    600);
  scene.PlayExactly({.comm = "web", .stack = "main;walk", .to = kTo, .cgroup = "/web"}, 100);
  scene.PlayExactly({.comm = "db", .stack = "start;scan", .to = kTo, .pid = 7, .path = "/bin/db"},
                    290);
  for (int32_t pid = 1000; pid < 1010; ++pid) {
    scene.PlayExactly({.comm = "cron", .stack = "main;hash", .to = kTo, .pid = pid}, 1);
  }
  scene.Seal(kTo);
}

TEST(Top, CountsSelfAndTotalAndRecursionOnce) {
  Scene scene;
  PlayShop(scene);
  const v1::Top top = TopOf(scene, v1::GROUPING_UNSPECIFIED);
  EXPECT_EQ(RowsOf(top), "hash 610 610\nscan 290 290\nwalk 100 700\nmain 0 710\nstart 0 290\n");
  EXPECT_DOUBLE_EQ(top.total().cores(), 1);
  EXPECT_DOUBLE_EQ(top.rows(0).self().cores(), 0.61);
  EXPECT_DOUBLE_EQ(top.rows(0).self().percent(), 61);
  EXPECT_EQ(top.rows(0).process(), "web");
  EXPECT_EQ(top.rows(0).binary(), "app");

  const v1::Top by_total = TopOf(scene, v1::GROUPING_FUNCTION, 2, true);
  EXPECT_EQ(RowsOf(by_total), "main 0 710\nwalk 100 700\n");
  EXPECT_EQ(by_total.rows_omitted(), 3);
}

TEST(Top, GroupsByProcessCgroupAndBinary) {
  Scene scene;
  PlayShop(scene);
  const v1::Top processes = TopOf(scene, v1::GROUPING_PROCESS);
  EXPECT_EQ(RowsOf(processes), "web 700 700\ndb 290 290\ncron 10 10\n");
  EXPECT_EQ(processes.rows(1).pid(), 7);
  EXPECT_EQ(processes.rows(2).pid(), 0);
  EXPECT_EQ(processes.rows(2).processes(), 10);
  EXPECT_EQ(RowsOf(TopOf(scene, v1::GROUPING_CGROUP)), "/web 700 700\n/ 300 300\n");
  EXPECT_EQ(RowsOf(TopOf(scene, v1::GROUPING_BINARY)), "app 710 710\ndb 290 290\n");
}

TEST(Top, LeavesHolesOutOfRatesAndShowsAStallWithIdleCpus) {
  Scene scene;
  scene.PlayExactly({.to = 4 * kSecond}, 800);
  scene.writer().Add(Hole{HoleCause::kNotRecording, 4 * kSecond, 6 * kSecond});
  scene.writer().Add(Vitals{.time = 8 * kSecond, .cpu_busy = 0, .io_pressure = 90});
  scene.Seal(10 * kSecond);
  const v1::Top top = TopOf(scene, v1::GROUPING_FUNCTION);
  EXPECT_DOUBLE_EQ(top.total().cores(), 1);
  ASSERT_EQ(top.timeline_size(), 10);
  EXPECT_DOUBLE_EQ(top.timeline(3).usage().cores(), 2);
  EXPECT_EQ(top.timeline(4).recorded(), 0);
  EXPECT_EQ(top.timeline(7).usage().cores(), 0);
  EXPECT_NEAR(top.timeline(7).vitals().io_pressure(), 90, 0.01);
  EXPECT_FALSE(top.timeline(7).vitals().has_memory_pressure());
}

TEST(Top, MergesHostsThatHoldDifferentPartsOfTheWindow) {
  Scene shop;
  PlayShop(shop);
  Scene young;
  young.PlayExactly({.stack = "main;hash", .to = 5 * kSecond}, 1000);
  young.writer().Add(Vitals{.time = kSecond, .cpu_steal = 30});
  young.Seal(5 * kSecond);
  const v1::Top top = MergeTops(
      {{"a", TopOf(shop, v1::GROUPING_FUNCTION)}, {"b", TopOf(young, v1::GROUPING_FUNCTION)}}, {});
  EXPECT_EQ(top.total().samples(), 2000);
  EXPECT_DOUBLE_EQ(top.total().cores(), 3);
  EXPECT_EQ(top.rows(0).name(), "hash");
  EXPECT_DOUBLE_EQ(top.rows(0).self().percent(), 87);
  ASSERT_EQ(top.rows(0).hosts_size(), 2);
  EXPECT_EQ(top.rows(0).hosts(0).host(), "b");
  EXPECT_NEAR(top.rows(0).hosts(0).percent(), 100 * 2 / 2.61, 0.01);
  EXPECT_NEAR(top.timeline(2).usage().cores(), 3, 0.02);
  EXPECT_NEAR(top.timeline(7).usage().cores(), 1, 0.02);
  EXPECT_NEAR(top.timeline(0).vitals().cpu_steal(), 30, 0.01);
}

TEST(Summarize, RefusesOptionsOutOfRange) {
  v1::SummarizeRequest request;
  EXPECT_TRUE(CheckSummaryOptions(request).ok());
  request.mutable_top()->set_limit(2001);
  EXPECT_EQ(CheckSummaryOptions(request).error().message, "top.limit is 2001; the most is 2000");
  request.mutable_top()->set_limit(0);
  request.mutable_top()->set_by(static_cast<v1::Grouping>(99));
  EXPECT_FALSE(CheckSummaryOptions(request).ok());
  request.mutable_diff()->set_false_alarm_rate(NAN);
  EXPECT_FALSE(CheckSummaryOptions(request).ok());
}

// Three programs, with a few hot functions and a tail of cooler ones.
void PlayMixed(Scene& scene, Nanos from = 0, Nanos to = kEnd, Nanos period = 10 * kMillisecond) {
  int32_t pid = 1;
  for (const char* comm : {"web", "db", "cache"}) {
    for (int i = 1; i <= 12; ++i) {
      scene.Play({.comm = comm,
                  .stack = fmt::format("main;serve;step{};work{}", i % 3, i),
                  .cores = 0.2 / i,
                  .from = from,
                  .to = to,
                  .pid = pid,
                  .period = period});
    }
    ++pid;
  }
}

v1::Diff DiffOf(Scene& scene, Nanos baseline_begin = 0, Nanos begin = kHalf, Nanos length = kHalf) {
  scene.Seal(kEnd);
  const Window baseline = scene.Between(baseline_begin, baseline_begin + length);
  const Window window = scene.Between(begin, begin + length);
  return Must(SummarizeDiff({baseline, scene.symbolizer()}, {window, scene.symbolizer()}, {}))
      .diff();
}

double SecondsAt(const google::protobuf::Timestamp& time) {
  return ToSeconds(NanosOf(time) - SyntheticHeader(0).wall_offset);
}

TEST(Diff, NamesAPlantedRegressionWithItsPathAndItsBeginning) {
  Scene scene;
  PlayMixed(scene);
  scene.Play({"web", "main;serve;coupon;regex", 0.5, 27 * kSecond, kEnd});
  scene.Play({"db", "main;vacuum", 0.2, 0, kHalf});
  const v1::Diff diff = DiffOf(scene);
  ASSERT_EQ(diff.changes_size(), 2) << diff.DebugString();
  const v1::Change& grew = diff.changes(0);
  EXPECT_EQ(grew.process(), "web");
  EXPECT_EQ(grew.function(), "regex");
  EXPECT_EQ(std::vector(grew.call_path().begin(), grew.call_path().end()),
            (std::vector<std::string>{"main", "serve", "coupon", "regex"}));
  EXPECT_NEAR(grew.delta(), 0.5 * 13 / 20, 0.04);
  EXPECT_NEAR(SecondsAt(grew.began()), 27, 0.3);
  EXPECT_FALSE(grew.has_ended());
  EXPECT_EQ(diff.changes(1).function(), "vacuum");
  EXPECT_NEAR(diff.changes(1).delta(), -0.2, 0.03);
  EXPECT_NEAR(SecondsAt(diff.changes(1).began()), 20, 0.4);
}

TEST(Diff, FindsAShortSpikeAndItsEnd) {
  Scene scene;
  PlayMixed(scene);
  scene.Play({"db", "main;checkpoint", 2, 30 * kSecond, 31 * kSecond});
  const v1::Diff diff = DiffOf(scene);
  ASSERT_EQ(diff.changes_size(), 1);
  EXPECT_NEAR(SecondsAt(diff.changes(0).began()), 30, 0.2);
  EXPECT_NEAR(SecondsAt(diff.changes(0).ended()), 31, 0.2);
}

TEST(Diff, FindsGrowthOfOldCodeThatBeganInTheBaseline) {
  Scene scene;
  PlayMixed(scene);
  scene.Play({"db", "main;serve;step1;work1", 0.8, 15 * kSecond, kEnd});
  const v1::Diff diff = DiffOf(scene);
  ASSERT_EQ(diff.changes_size(), 1);
  EXPECT_EQ(diff.changes(0).function(), "work1");
  EXPECT_NEAR(SecondsAt(diff.changes(0).began()), 15, 0.4);
}

TEST(Diff, BlamesTheCallerWhenGrowthIsSpreadOverItsCallees) {
  Scene scene;
  PlayMixed(scene);
  for (int i = 1; i <= 12; ++i) {
    scene.Play(
        {"web", fmt::format("main;serve;audit;work{}", i), i == 5 ? 0.1 : 0.02, kHalf, kEnd});
  }
  const v1::Diff diff = DiffOf(scene);
  ASSERT_EQ(diff.changes_size(), 1) << diff.DebugString();
  EXPECT_EQ(diff.changes(0).function(), "audit");
  EXPECT_TRUE(diff.changes(0).with_callees());
  EXPECT_EQ(diff.changes(0).hottest_callee(), "work5");
}

TEST(Diff, BlamesTheProcessWhenNoFunctionStandsOut) {
  Scene scene;
  for (int i = 0; i < 200; ++i) scene.Play({"blob", fmt::format("f{}", i), 0.002, kHalf, kEnd});
  const v1::Diff diff = DiffOf(scene);
  ASSERT_EQ(diff.changes_size(), 1);
  EXPECT_EQ(diff.changes(0).process(), "blob");
  EXPECT_EQ(diff.changes(0).function(), "");
}

TEST(Diff, GivesNoBeginningThatLiesBetweenTheWindows) {
  for (const Nanos start : {15 * kSecond, 34 * kSecond}) {
    Scene scene;
    scene.Play({"web", "main;regex", 1, start, kEnd});
    const v1::Diff diff = DiffOf(scene, 0, 30 * kSecond, 10 * kSecond);
    ASSERT_EQ(diff.changes_size(), 1);
    EXPECT_EQ(diff.changes(0).has_began(), start > 30 * kSecond);
  }
}

TEST(Diff, ReportsNothingOfASteadyLoad) {
  int alarms = 0;
  for (uint64_t seed = 1; seed <= 40; ++seed) {
    Scene scene(seed);
    PlayMixed(scene);
    alarms += DiffOf(scene).changes_size();
  }
  EXPECT_LE(alarms, 1);
}

TEST(Diff, TakesBurstsThatBothWindowsHaveForNoise) {
  Scene scene;
  // Four jobs and then six: as independent samples, a difference of six standard deviations.
  for (const int second : {1, 5, 13, 17, 21, 23, 27, 31, 33, 39}) {
    scene.Play({"job", "main;crunch", 1, second * kSecond, (second + 1) * kSecond});
  }
  EXPECT_EQ(DiffOf(scene).changes_size(), 0);
}

TEST(Diff, TakesNeitherALowerFrequencyNorDowntimeNorARestartForAChange) {
  Scene scene;
  PlayMixed(scene, 10 * kSecond, kHalf);
  scene.writer().Add(Hole{HoleCause::kNotRecording, 0, 10 * kSecond});
  PlayMixed(scene, kHalf, kEnd, 40 * kMillisecond);
  scene.Play({.comm = "api", .from = 10 * kSecond, .to = kHalf, .pid = 50});
  scene.Play({.comm = "api",
              .from = kHalf,
              .to = kEnd,
              .pid = 51,
              .path = "/v2/app",
              .period = 40 * kMillisecond});
  const v1::Diff diff = DiffOf(scene);
  EXPECT_EQ(diff.changes_size(), 0) << diff.DebugString();
  EXPECT_NEAR(diff.window().cores(), diff.baseline().cores(), 0.3);
}

TEST(Diff, StatesWhatItWouldHaveFound) {
  Scene steady;
  PlayMixed(steady);
  const double limit = DiffOf(steady).detection_limit();
  for (const double factor : {0.6, 1.4}) {
    Scene scene;
    PlayMixed(scene);
    scene.PlayExactly({.comm = "web", .stack = "main;new", .from = kHalf, .to = kEnd},
                      static_cast<int>(factor * limit * 100 * ToSeconds(kHalf)));
    EXPECT_EQ(DiffOf(scene).changes_size(), factor > 1 ? 1 : 0);
  }
}

TEST(Diff, MergesHostsWithoutCancellingAShiftBetweenThem) {
  std::vector<OfHost<v1::Diff>> diffs;
  const std::pair<const char*, Load> hosts[] = {{"a", {"web", "main;serve", 1, 25 * kSecond, kEnd}},
                                                {"b", {"web", "main;serve", 3, 22 * kSecond, kEnd}},
                                                {"c", {"web", "main;serve", 4, 0, kHalf}}};
  for (const auto& [host, load] : hosts) {
    Scene scene;
    scene.Play(load);
    diffs.push_back({host, DiffOf(scene)});
  }
  const v1::Diff diff = MergeDiffs(diffs, 0);
  ASSERT_EQ(diff.changes_size(), 2);
  EXPECT_NEAR(diff.changes(0).delta(), 0.75 + 2.7, 0.15);
  EXPECT_NEAR(SecondsAt(diff.changes(0).began()), 22, 0.2);
  EXPECT_EQ(diff.changes(0).hosts(0).host(), "b");
  EXPECT_EQ(diff.changes(1).hosts(0).host(), "c");

  const v1::Diff cut = MergeDiffs(diffs, 1);
  EXPECT_GT(cut.changes(0).delta(), 0);
  EXPECT_EQ(cut.changes_omitted(), 1);
}

TEST(Top, CountsTheSamplesThatWereTakenBesideTheirWeight) {
  Scene scene;
  scene.PlayExactly({.to = kSecond, .period = 100 * kMillisecond}, 10);
  scene.Seal(kSecond);
  const v1::Top top = TopOf(scene, v1::GROUPING_FUNCTION);
  EXPECT_EQ(top.samples_taken(), 10);
  EXPECT_EQ(top.total().samples(), 100);
}

TEST(Diff, TellsTheRestOfAProcessFromAllOfIt) {
  Scene scene;
  for (int i = 0; i < 50; ++i) {
    const std::string stack = "spread" + std::to_string(i);
    scene.PlayExactly({.stack = stack, .from = i * kHalf / 600, .to = kHalf}, 12);
    scene.PlayExactly({.stack = stack, .from = kHalf + i * kHalf / 200, .to = kEnd}, 4);
  }
  scene.PlayExactly({.stack = "fresh", .from = kHalf, .to = kEnd}, 1600);
  scene.Seal(kEnd);
  const Window before = scene.Between(0, kHalf);
  const Window after = scene.Between(kHalf, kEnd);
  const v1::Diff diff =
      Must(SummarizeDiff({before, scene.symbolizer()}, {after, scene.symbolizer()}, {})).diff();
  ASSERT_EQ(diff.changes_size(), 2);
  EXPECT_FALSE(diff.changes(0).has_whole_window());
  const v1::Change& rest = diff.changes(1);
  EXPECT_EQ(std::pair(rest.function(), rest.window().samples()), std::pair(std::string(), 200UL));
  EXPECT_EQ(rest.whole_baseline().samples(), 600);
  EXPECT_EQ(rest.whole_window().samples(), 1800);
  EXPECT_EQ(MergeDiffs({{"a", diff}, {"b", diff}}, 0).changes(1).whole_window().samples(), 3600);
}

TEST(EmptyFilters, AreExplainedByWhatTheWindowHolds) {
  Scene scene;
  const std::string container = "/kubepods/cri-containerd-" + std::string(64, 'c') + ".scope";
  scene.PlayExactly({.comm = "shop-web", .to = kSecond, .cgroup = "/system.slice/shop.service"}, 9);
  scene.PlayExactly({.comm = "db", .to = kSecond, .pid = 7, .cgroup = container}, 5);
  scene.Seal(kSecond);
  const Window window = scene.Whole();
  const auto warnings = [&](const Filter& filter) {
    const auto answer = Must(SummarizeTop({window, scene.symbolizer(), filter}, {}));
    return fmt::format("{}", fmt::join(answer.warnings(), "|"));
  };
  const std::pair<Filter, const char*> cases[] = {
      {{.comms = {"web"}},
       "--comm \"web\" matches no sample; the nearest in the window: shop-web, db"},
      {{.comms = {"dv"}}, "window: db, shop-web"},
      {{.comms = {"db,shop-web"}}, "repeat --comm"},
      {{.units = {"shpo"}}, "shop.service"},
      {{.cgroups = {"/system.slice/shop"}}, "window: /system.slice/shop.service"},
      {{.containers = {"abc"}}, "window: cccccccccccc"},
      {{.pids = {8}}, "window: 100 (shop-web), 7 (db)"},
      {{.pids = {7}, .units = {"shop"}}, "every option"}};
  for (const auto& [filter, expected] : cases) {
    EXPECT_NE(warnings(filter).find(expected), std::string::npos) << warnings(filter);
  }
  EXPECT_EQ(warnings({.comms = {"db"}}), "");
}

}  // namespace
}  // namespace profd::test
