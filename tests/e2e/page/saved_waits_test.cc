// The HTML page's views of waits, in a real browser.
#include <gmock/gmock.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <thread>

#include "lib/output/html.h"
#include "support/daemon.h"
#include "support/scene.h"

namespace profd::test {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

constexpr Nanos kLength = 10 * kSecond;
constexpr Nanos kPassGap = 100 * kMillisecond;

std::string CheckSaved(const std::string& check, const std::string& file) {
  return OutputOf({"node", SourcePath("tests/e2e/page/saved_checks.mjs"), check, file});
}

json ViewsOf(const std::string& file) { return json::parse(CheckSaved("views", file)); }
std::string TextOf(const json& text) { return text; }

class PageWaits : public testing::Test {
 protected:
  // Half a core runs and one thread waits for the disk throughout. Two wait for a lock in the
  // second half, and 1,000 are idle.
  void Play(const WaitSampling& sampling = {}) {
    scene_->PlayExactly({.comm = "db", .stack = "main;scan", .to = kLength}, 500);
    scene_->writer().Add(Hole{HoleCause::kLostSamples, kSecond, 2 * kSecond, 3, 42});
    WaitWriter& waits = scene_->writer().waits();
    waits.Add(sampling);
    if (sampling.why_absent.empty()) {
      for (Nanos time = kPassGap / 2; time < kLength; time += kPassGap) waits.AddPass(time);
      AddWaits(1, 0, "</script><img src=x>", "io_schedule", {WaitReason::kDisk});
      AddWaits(2, kLength / 2, "update", "futex_wait", {WaitReason::kLock});
      AddWaits(1000, 0, "await_work", "futex_wait", {WaitReason::kCondition, true, true});
    }
    scene_->Seal(kLength);
  }

  std::string Page(const Filter& filter = {}) {
    const Window window = scene_->Whole();
    StringSink sink;
    result_ = Must(Export(window, Must(ReadFacts(window, filter)), {ExportFormat::kHtml, filter},
                          scene_->symbolizer(), sink));
    return dir_.Write("page.html", sink.bytes());
  }

  std::optional<Scene> scene_{std::in_place};
  ExportResult result_;

 private:
  void AddWaits(int threads, Nanos from, const std::string& site, const std::string& sleep,
                WaitKind kind) {
    // With no samples this only adds the stack, and stacks are numbered in order.
    scene_->PlayExactly({.comm = "db", .stack = "main;" + site + ";k:" + sleep}, 0);
    const uint32_t stack = ++stack_;
    DictionaryWriter& dictionary = scene_->writer().dictionary();
    const uint32_t process = dictionary.InternProcess({.key = {100, 1}, .name = "db"});
    const uint32_t cgroup = dictionary.InternCgroup({1, "/"});
    for (int i = 0; i < threads; ++i) {
      const uint32_t thread = dictionary.InternThread({process, ++tid_, "db", cgroup});
      scene_->writer().waits().Add({from, tid_, Wait{thread, stack, kNoHolder, kind, from}});
    }
  }

  TempDir dir_;
  uint32_t stack_ = 0;
  int32_t tid_ = 100;
};

TEST_F(PageWaits, HasAllThreeViews) {
  Play();
  const json views = ViewsOf(Page());
  EXPECT_EQ(result_.samples, 500);
  EXPECT_EQ(views["opening"], "On CPU");
  EXPECT_EQ(views["cpu"]["amount"], "500 samples");
  EXPECT_EQ(views["cpu"]["rows"], json({"0.50 scan", "0.00 main"}));
  EXPECT_EQ(views["cpu"]["idle"], "");
  EXPECT_EQ(views["waits"]["rate"], "2.00 threads");
  EXPECT_EQ(views["waits"]["amount"], "20 s of thread time");
  EXPECT_EQ(views["waits"]["rows"],
            json({"1.00 disk </script><img src=x>", "1.00 lock update", "0.00 main"}));
  EXPECT_EQ(views["waits"]["idle"], "(1,000)");
  EXPECT_EQ(views["wall"]["amount"], "25 s of thread time");
  EXPECT_EQ(views["wall"]["rows"][2], "0.50 running scan");
}

TEST_F(PageWaits, SwitchingKeepsTheRangeAndTheAddressKeepsTheView) {
  Play();
  CheckSaved("waits", Page());
}

TEST_F(PageWaits, EachViewHasItsOwnHoles) {
  Play({.lowered_rate = 2});
  const json views = ViewsOf(Page({.measure = Measure::kWall}));
  EXPECT_EQ(result_.samples, 500 + 100 + 2 * 50 + 1000 * 100);
  EXPECT_EQ(views["opening"], "Both");
  EXPECT_THAT(TextOf(views["cpu"]["notices"]), HasSubstr("a hole: lost samples"));
  EXPECT_THAT(TextOf(views["waits"]["notices"]), HasSubstr("a hole: fewer passes"));
  EXPECT_THAT(TextOf(views["waits"]["notices"]), HasSubstr("waits sampled only 2 times a second"));
  EXPECT_THAT(TextOf(views["wall"]["notices"]), HasSubstr("2 holes"));
}

TEST_F(PageWaits, SaysWhyWaitsWereNotRecorded) {
  Play({.why_absent = "waits.frequency is 0"});
  const json views = ViewsOf(Page());
  EXPECT_THAT(result_.warnings, testing::IsEmpty());
  EXPECT_THAT(TextOf(views["cpu"]["notices"]), Not(HasSubstr("waits")));
  EXPECT_THAT(TextOf(views["waits"]["notices"]),
              HasSubstr("Waits were not recorded: waits.frequency is 0"));
  EXPECT_EQ(views["waits"]["empty"],
            "Nothing was recorded in this range: waits were not recorded.");
  EXPECT_EQ(views["wall"]["rate"], "0.50 threads");
}

TEST_F(PageWaits, AReasonLeavesNoCpuView) {
  Play();
  const json views = ViewsOf(Page({.reasons = {WaitReason::kLock}, .measure = Measure::kWaits}));
  EXPECT_EQ(result_.samples, 100);
  EXPECT_EQ(views["opening"], "Waiting");
  EXPECT_EQ(views["cpu"], nullptr);
  EXPECT_EQ(views["absent"], "--reason selects waits, so no CPU sample passes");
  EXPECT_EQ(views["waits"]["rate"], "1.00 threads");
}

TEST_F(PageWaits, ACpuLeavesOnlyTheCpuView) {
  Play();
  const json views = ViewsOf(Page({.cpus = {0}}));
  EXPECT_EQ(views["cpu"]["amount"], "500 samples");
  EXPECT_EQ(views["waits"], nullptr);
  EXPECT_EQ(views["wall"], nullptr);
  EXPECT_EQ(views["absent"], "a waiting thread is on no CPU, so what passes --cpu has no waits");
}

TEST_F(PageWaits, WallNeedsAClock) {
  SegmentHeader header = SyntheticHeader(0);
  header.events = {{"cycles", 0, 0, 100}};
  scene_.emplace(1, header);
  Play();
  const json views = ViewsOf(Page());
  EXPECT_EQ(views["cpu"]["amount"], "500 samples");
  EXPECT_EQ(views["waits"]["rate"], "2.00 threads");
  EXPECT_EQ(views["wall"], nullptr);
  EXPECT_THAT(TextOf(views["absent"]), HasSubstr("needs samples of cpu-clock"));
}

TEST(PageOfADaemon, ShowsThreeStuckThreadsAmongAThousandIdleOnes) {
  const Daemon daemon({"sampling.frequency=99", "waits.max_cpu_percent=0"});
  const Child workload({WorkloadPath("wait_locks"), "deadlock", "1000"});
  ASSERT_TRUE(workload.AwaitOutput("ready"));
  const Argv window = {"--last", "2s", "--pid", std::to_string(workload.pid())};
  std::this_thread::sleep_for(std::chrono::seconds(3));
  // Symbols are read at low priority, so on a busy machine they come late. If a pass saw the main
  // thread at work on starting the others, that one is idle only after 10 s.
  ASSERT_TRUE(Eventually([&] {
    const std::string top = daemon.Ctl(Argv{"top", "--waits"} + window).out;
    return top.find("take_the_lock") != top.npos && top.find("condition") == top.npos &&
           top.find("1,001 threads left out as idle") != top.npos;
  }));

  const std::string page = daemon.Snapshot(window, "page.html");
  // An idle thread takes a few dozen bytes in each of two sheets, however many slices there are.
  EXPECT_LT(std::filesystem::file_size(page) - LivePage().size(), 1000 * 250);
  const json views = ViewsOf(page);
  EXPECT_EQ(views["cpu"]["amount"], "0 samples");
  for (const char* view : {"waits", "wall"}) {
    EXPECT_EQ(views[view]["rows"][0], "3.00 lock take_the_lock");
    EXPECT_EQ(views[view]["idle"], "(1,001)");
  }
}

TEST(PageOfADaemon, OpensOnARecordingFromBeforeWaits) {
  Daemon daemon;
  daemon.Stop(SIGTERM);
  std::filesystem::remove_all(daemon.state_dir());
  std::filesystem::copy(SourcePath("tests/fixtures/state-v1"), daemon.state_dir(),
                        std::filesystem::copy_options::recursive);
  daemon.Start();
  const json views =
      ViewsOf(daemon.Snapshot({"--boot", "-1", "--last", "1m", "--unit", "app"}, "page.html"));
  EXPECT_EQ(views["cpu"]["amount"], "160 samples");
  EXPECT_THAT(TextOf(views["waits"]["notices"]),
              HasSubstr("the profd of that time did not sample them"));
  EXPECT_EQ(views["wall"]["amount"], "1.6 s of thread time");
}

}  // namespace
}  // namespace profd::test
