#include <sys/fsuid.h>
#include <sys/stat.h>

#include "daemon/record/binaries/image.h"
#include "daemon/record/pipeline/surveyor.h"
#include "lib/base/bytes.h"
#include "lib/output/perf_data.h"
#include "rig.h"
#include "support/paths.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

constexpr Nanos kStart = 1000 * kSecond;
constexpr uint64_t kFixed = 0x400000;
constexpr uint64_t kRandom = 0x555500000000;

class Attribution : public testing::Test {
 protected:
  void Track(const decltype(TrackingRecord::body)& body) {
    rig_.attributor.OnTracking({now_ += kMicrosecond, body});
  }

  void Launch(int32_t pid, const std::string& name, uint64_t address) {
    Track(CommRecord{pid, pid, name, true});
    Track(MmapRecord{pid, pid, address, 0x1000, 0, 8, 1, name.size(), 1, "/" + name});
  }

  void Sample(int32_t pid, uint64_t address, uint64_t cgroup = 1) {
    std::string chain;
    PutRaw(chain, address);
    RawSample sample{now_ += kMicrosecond, address, 1, cgroup, pid, pid};
    sample.in_user = address >> 63 == 0;
    (sample.in_user ? sample.user_chain : sample.kernel_chain) = chain;
    rig_.attributor.OnSample(sample);
  }

  void Found(int32_t pid, const std::string& name, uint64_t address) {
    now_ += kMicrosecond;
    model().Merge({pid,
                   now_,
                   now_,
                   1,
                   1,
                   {{pid, name}},
                   {{address, address + 0x1000, 0, 8, 1, name.size(), "/" + name}}});
  }

  void LoseRecordsFor(int samples) { rig_.attributor.OnBlind(now_ + samples * kMicrosecond + 1); }

  // Each stored sample, as "name binary".
  std::vector<std::string> Stored() {
    rig_.attributor.Settle(now_ += kMicrosecond);
    rig_.buffer.Publish(rig_.attributor.Settle(now_ += kMicrosecond));
    std::vector<std::string> stored;
    for (const TrueSample& sample : ReadBack(Must(rig_.Open(kStart, now_)))) {
      stored.push_back(sample.name + " " + sample.frames[0].path);
    }
    return stored;
  }

  ProcessModel& model() { return rig_.attributor.state().processes; }

  using Names = std::vector<std::string>;
  Nanos now_ = kStart;
  Rig rig_{kStart};
};

TEST_F(Attribution, ReapedTasksAreCountedAndLeaveNothing) {
  Sample(-1, kKernelStart);
  EXPECT_EQ(Stored(), Names{" [kernel.kallsyms]"});
  EXPECT_EQ(model().threads() + model().processes(), 0);
}

TEST_F(Attribution, ACgroupThatSamplesLackIsReadAgainTwiceASecond) {
  Launch(7, "app", kRandom);
  model().Find(7)->cgroup_known = true;
  std::vector<int> asked_in;
  for (int round = 0; round < 10; ++round, now_ += 200 * kMillisecond) {
    Sample(7, kRandom, 0);
    std::vector<ProcessHandle>& wanted = rig_.attributor.state().wanted_cgroups;
    if (!std::exchange(wanted, {}).empty()) asked_in.push_back(round);
  }
  EXPECT_EQ(asked_in, (std::vector<int>{0, 3, 6, 9}));
}

TEST_F(Attribution, AnExecThatWasLostNeverGivesTheOldProgramsName) {
  Launch(7, "old", kFixed);
  LoseRecordsFor(1);
  Sample(7, kFixed);
  Found(7, "another", kFixed);
  Sample(7, kFixed);
  EXPECT_EQ(Stored(), (Names{" ", "another /another"}));
}

TEST_F(Attribution, SamplesWaitForTheScanOfAProcessWhoseStartWasLost) {
  LoseRecordsFor(1);
  Sample(7, kRandom);
  EXPECT_EQ(model().TakeWantedScans(), std::vector{7});
  EXPECT_LE(rig_.attributor.Settle(now_ + kSecond), now_);
  Found(7, "late", kRandom);
  EXPECT_EQ(Stored(), Names{"late /late"});
}

TEST_F(Attribution, ALossDoesNotCostTheNamesOfProcessesThatGoOn) {
  Launch(7, "pie", kRandom);
  Launch(8, "fixed", kFixed);
  LoseRecordsFor(2);
  Sample(7, kRandom);
  Sample(8, kFixed);
  Found(8, "fixed", kFixed);
  model().Merge({7, now_, now_});  // Gone by now.
  EXPECT_EQ(Stored(), (Names{"pie /pie", "fixed /fixed"}));
}

TEST_F(Attribution, ASampleThatAwaitsAScanNeverTakesALaterNameOfItsThread) {
  Launch(7, "app", kRandom);
  LoseRecordsFor(0);
  Sample(7, kRandom);  // It may have been renamed during the loss.
  Track(CommRecord{7, 7, "first"});
  Sample(7, kRandom);
  Found(7, "app", kRandom);
  Track(CommRecord{7, 7, "second"});
  EXPECT_EQ(Stored(), (Names{" /app", "first /app"}));
}

TEST_F(Attribution, ALibraryThatWasReplacedDuringALossIsNotNamed) {
  Launch(7, "old", kRandom);
  LoseRecordsFor(1);
  Sample(7, kRandom);
  Sample(7, kRandom);
  Found(7, "another", kRandom);
  EXPECT_EQ(Stored(), (Names{" ", "another /another"}));
}

TEST_F(Attribution, AnUnknownProcessAtAFixedAddressMayHaveBeenAnother) {
  LoseRecordsFor(1);
  Sample(7, kFixed);
  Found(7, "later", kFixed);
  EXPECT_EQ(Stored(), Names{" "});
}

TEST_F(Attribution, ASurveyStartsEvenIfTheLossNeverEnds) {
  Surveyor surveyor({"/nonexistent", "/nonexistent"}, "", rig_.attributor.state());
  for (int round = 0; round < 2; ++round) {
    rig_.attributor.OnBlind((now_ += kMillisecond) + kMicrosecond);
    surveyor.Advance(now_);
  }
  EXPECT_EQ(surveyor.surveys(), 1);
}

TEST_F(Attribution, ADeniedProcessIsReportedOnlyWhileItLives) {
  const TempDir proc;
  proc.Write("7/task/7/stat", "7 (locked) S 1 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 100 0 0\n");
  ASSERT_EQ(chmod(proc.Write("7/task/7/maps", "").c_str(), 0), 0);
  setfsuid(65534);  // The surveyor's threads inherit it.
  Surveyor surveyor({proc.path(), "/nonexistent"}, "", rig_.attributor.state());
  const bool reported = Eventually([&] {
    surveyor.Advance(now_ = MonotonicNow());
    return surveyor.denied().contains(7);
  });
  setfsuid(0);
  ASSERT_TRUE(reported);
  surveyor.Advance(now_ += kMinute);
  EXPECT_EQ(surveyor.denied().size(), 1);
  Track(ExitRecord{7, 7});
  surveyor.Advance(now_ += kMinute);
  EXPECT_TRUE(surveyor.denied().empty());
}

TEST_F(Attribution, AUserWithNoAllowanceCannotCauseScansByReplacingText) {
  const auto budget = std::make_shared<CpuBudget>();
  budget->SetLimit(0.01);
  budget->Charge(0, Allowance::kSideFiles, kMinute);
  Surveyor surveyor({"/nonexistent", "/nonexistent"}, "", rig_.attributor.state(), budget);
  Launch(7, "app", kFixed);
  Track(MmapRecord{7, 7, kFixed, 2 * kMiB, 0, 0, 0, 0, 0, "//anon"});
  Sample(7, kFixed);
  ASSERT_EQ(Stored(), Names{});
  surveyor.Advance(now_);
  EXPECT_EQ(Stored(), Names{"app //anon"});
  EXPECT_EQ(Must(ReadFacts(Must(rig_.Open(kStart, now_)))).holes.at(0).cause,
            HoleCause::kUserShare);

  now_ += kMinute;
  const Nanos later = now_;
  model().TakeWantedScans();
  Sample(7, kFixed);
  EXPECT_EQ(model().TakeWantedScans(), std::vector{7});
  ASSERT_EQ(Stored().back(), "app //anon");
  EXPECT_EQ(Must(ReadFacts(Must(rig_.Open(later, now_)))).holes.at(0).cause, HoleCause::kUserShare);
}

TEST_F(Attribution, AFileThatCouldNotBeReadIsAskedForAgain) {
  Launch(7, "app", kFixed);
  Binary& binary = *model().Find(7)->space.Find(kFixed)->binary;
  binary.state = Binary::State::kSettled;
  binary.image = std::make_shared<Image>();
  for (const Image::State state : {Image::State::kUnavailable, Image::State::kAbsent}) {
    binary.image->state = state;
    Sample(7, kFixed);
    EXPECT_EQ(rig_.inspector.asked, state == Image::State::kAbsent ? 1 : 0);
  }
}

TEST_F(Attribution, MappingsThatOnlyPendingSamplesHoldCountAsTheirs) {
  Launch(7, "app", kFixed);
  const auto map = [&](uint64_t page) {
    Track(MmapRecord{7, 7, kRandom + page * 0x2000, 0x1000, 0, 8, 1, 1, 1, "/lib"});
  };
  for (uint64_t page = 0; page < 20'000; ++page) map(page);
  for (uint64_t page = 0; page < 100; ++page) {
    Sample(7, kFixed);
    map(page);
  }
  RecorderStatus status;
  rig_.attributor.Report(status);
  EXPECT_GT(status.samples_total, 50) << "most should have been given up, to make room";
}

TEST_F(Attribution, PerfGetsNoNameFromCodeThatIsGoneOrWasNeverRead) {
  constexpr uint64_t kCode = 0xffffffffc0000000;
  model().Merge(
      {7, now_, now_, 1, 1, {{7, "app"}}, {{kFixed, kFixed + 0x1000, 0, 8, 1, 5, "/unread"}}});
  model().Find(7)->space.Find(kFixed)->binary->state = Binary::State::kSettled;
  rig_.attributor.state().kernel.Merge(now_, {{kKernelStart, kKernelStart + 0x1000000}});
  Sample(7, kFixed);
  Track(KsymbolRecord{kCode, 256, false, "bpf_prog_gone"});
  Sample(7, kCode + 8);
  Track(KsymbolRecord{kCode, 256, true, "bpf_prog_gone"});
  Sample(7, kCode + 8);
  rig_.buffer.Publish(rig_.attributor.Settle(now_ += kMicrosecond));
  const Window window = Must(rig_.Open(kStart, now_));
  StringSink sink;
  Symbolizer nameless("", [](const std::string&) { return nullptr; });
  Must(WritePerfData(window, Must(ReadFacts(window)), {}, {}, nameless, sink));
  const TempDir dir;
  const auto samples = PerfScript(dir.Write("perf.data", sink.bytes()));
  EXPECT_EQ(samples.at(0).frames.at(0).binary, "/unread (unidentified)");
  EXPECT_EQ(samples.at(1).frames.at(0).symbol, "bpf_prog_gone");
  EXPECT_EQ(samples.at(2).frames.at(0).symbol, "[unknown]");
}

TEST_F(Attribution, AProcessThatIsGoneBeforeItsScanHasNoName) {
  Launch(7, "old", kFixed);
  LoseRecordsFor(1);
  Sample(7, kFixed);
  now_ += kMicrosecond;
  model().Merge({7, now_, now_});
  EXPECT_EQ(Stored(), Names{" "});
  model().Expire(now_ + kMinute);
  model().Expire(now_ + 2 * kMinute);
  EXPECT_EQ(model().threads() + model().processes(), 0);
}

TEST_F(Attribution, GeneratedKernelCodeHasTheNameOfItsMoment) {
  constexpr uint64_t kCode = 0xffffffffc0000000;
  Launch(7, "app", kFixed);
  Track(KsymbolRecord{kCode, 256, false, "bpf_prog_first"});
  Sample(7, kCode + 8);
  Track(KsymbolRecord{kCode, 256, true, "bpf_prog_first"});
  Sample(7, kCode + 8);
  Track(KsymbolRecord{kCode, 64, false, "bpf_prog_second"});
  Sample(7, kCode + 8);
  EXPECT_EQ(Stored(),
            (Names{"app bpf_prog_first", "app [kernel.kallsyms]", "app bpf_prog_second"}));
}

TEST_F(Attribution, WithoutACgroupInTheSampleItWaitsForProc) {
  Launch(7, "app", kFixed);
  Sample(7, kFixed, 0);
  EXPECT_EQ(rig_.attributor.state().wanted_cgroups.size(), 1);
  EXPECT_TRUE(Stored().empty());
  model().Find(7)->cgroup = CgroupForPath("/docker/abc");
  model().Find(7)->cgroup_known = true;
  EXPECT_EQ(Stored().size(), 1);
  EXPECT_EQ(ReadBack(Must(rig_.Open(kStart, now_))).at(0).cgroup, "/docker/abc");
}

TEST_F(Attribution, AWatchTimesTheExecAndTheLastExit) {
  now_ = MonotonicNow() - kSecond;
  Launch(7, "launcher", kFixed);
  const auto watch = rig_.attributor.watches().Add(7);
  Launch(7, "launcher", kFixed);  // From before the watch, and read after it.
  EXPECT_FALSE(watch->times().exec);
  const Nanos exec = (now_ = MonotonicNow()) + kMicrosecond;
  Track(CommRecord{7, 7, "setuid", true});
  Track(ExitRecord{7, 7});
  Track(MmapRecord{7, 7, kFixed, 0x1000, 0, 8, 1, 1, 1, "/setuid"});
  Track(ForkRecord{8, 7, 8, 7});
  EXPECT_EQ(watch->times().exec, exec);
  EXPECT_FALSE(watch->times().exit);
  EXPECT_EQ(model().Find(8)->commands, std::vector{watch->id()});
  Track(ExitRecord{7, 7});
  EXPECT_EQ(watch->times().exit, now_);
}

TEST_F(Attribution, ASampleThatWaitsForAScanNeverGetsALibraryThatWasLoadedLater) {
  constexpr uint64_t kLibrary = kRandom + 0x10000;
  // The record of the first library arrives for one process, and is lost for the other.
  for (const int32_t pid : {7, 8}) {
    Launch(pid, "app", kRandom);
    LoseRecordsFor(0);
    if (pid == 7) Track(MmapRecord{pid, pid, kLibrary, 0x1000, 0, 8, 1, 10, 1, "/first"});
    Sample(pid, kLibrary);
    Track(MmapRecord{pid, pid, kLibrary, 0x1000, 0, 8, 1, 11, 1, "/second"});
    now_ += kMicrosecond;
    ScannedProcess scan{pid, now_, now_, 1, 1, {{pid, "app"}}};
    scan.mappings = {{kRandom, kRandom + 0x1000, 0, 8, 1, 3, "/app"},
                     {kLibrary, kLibrary + 0x1000, 0, 8, 1, 11, "/second"}};
    model().Merge(scan);
    Sample(pid, kLibrary);
    Stored();
  }
  EXPECT_EQ(Stored(), (Names{"app ", "app /second", "app ", "app /second"}));
}

TEST_F(Attribution, NorDoesACallerOfIt) {
  constexpr uint64_t kLibrary = kRandom + 0x10000;
  Launch(7, "app", kRandom);
  LoseRecordsFor(0);
  std::string chain;
  for (const uint64_t address : {kRandom, kRandom + 8, kLibrary, kRandom + 16})
    PutRaw(chain, address);
  rig_.attributor.OnSample({now_ += kMicrosecond, kRandom, 1, 1, 7, 7, 0, 0, true, {}, chain});
  Track(MmapRecord{7, 7, kLibrary, 0x1000, 0, 8, 1, 11, 1, "/second"});
  now_ += kMicrosecond;
  ScannedProcess scan{7, now_, now_, 1, 1, {{7, "app"}}};
  scan.mappings = {{kRandom, kRandom + 0x1000, 0, 8, 1, 3, "/app"},
                   {kLibrary, kLibrary + 0x1000, 0, 8, 1, 11, "/second"}};
  model().Merge(scan);
  EXPECT_EQ(Stored(), Names{"app /app"});
  EXPECT_EQ(ReadBack(Must(rig_.Open(kStart, now_))).at(0).frames.size(), 2);
}

// A program with a plugin, both known from a scan.
class PluginHost : public Attribution {
 protected:
  static constexpr uint64_t kPlugin = 0x7f0000000000;
  static constexpr uint64_t kLibc = kPlugin + 0x10000;

  PluginHost() { Scan("/first.so"); }

  void Scan(const std::string& plugin) {
    now_ += kMicrosecond;
    ScannedProcess scan{7, now_, now_, 1, 1, {{7, "app"}}};
    scan.mappings = {{kRandom, kRandom + 0x1000, 0, 8, 1, 3, "/app"},
                     {kLibc, kLibc + 0x1000, 0, 8, 1, 4, "/lib/libc.so.6"}};
    if (!plugin.empty()) {
      scan.mappings.push_back({kPlugin, kPlugin + 0x1000, 0, 8, 1, plugin.size(), plugin});
    }
    scan.program_at = kRandom;
    model().Merge(scan);
  }

  // Each stored sample's binaries.
  Names Stacks() {
    Stored();
    Names stacks;
    for (const TrueSample& sample : ReadBack(Must(rig_.Open(kStart, now_)))) {
      stacks.emplace_back();
      for (const TrueFrame& frame : sample.frames) stacks.back() += frame.path + ";";
    }
    return stacks;
  }
};

TEST_F(PluginHost, ASwapJustAfterAScanIsUnnamed) {
  LoseRecordsFor(1);
  Sample(7, kPlugin);
  Scan("/second.so");
  EXPECT_EQ(Stacks(), Names{";"});
}

TEST_F(PluginHost, ASwapThatIsUndoneWithinTheLossIsUnnamed) {
  now_ += kMinute;
  LoseRecordsFor(1);
  Sample(7, kPlugin);
  Scan("/first.so");
  EXPECT_EQ(Stacks(), Names{";"});
}

TEST_F(PluginHost, ASwapBeforeAnExitIsUnnamed) {
  now_ += kMinute;
  LoseRecordsFor(0);
  Sample(7, kPlugin);
  now_ += kMicrosecond;
  model().Merge({7, now_, now_});
  EXPECT_EQ(Stacks(), Names{";"});
}

TEST_F(PluginHost, TheLastOfSeveralLoadsIsNotTakenForTheFirst) {
  Scan("");
  now_ += kMinute;
  LoseRecordsFor(1);
  Sample(7, kPlugin);
  Scan("/second.so");
  EXPECT_EQ(Stacks(), Names{";"});
}

TEST_F(PluginHost, AStackEndsBeforeACallerThatMayHaveBeenSwapped) {
  LoseRecordsFor(1);
  std::string chain;
  for (const uint64_t address : {kLibc, kRandom, kPlugin, kRandom + 8}) PutRaw(chain, address);
  rig_.attributor.OnSample({now_ += kMicrosecond, kLibc, 1, 1, 7, 7, 0, 0, true, {}, chain});
  Scan("/first.so");
  EXPECT_EQ(Stacks(), Names{"/lib/libc.so.6;/app;"});
}

TEST_F(PluginHost, ASampleAfterTheLossGetsTheLibraryThatTheNextScanFinds) {
  LoseRecordsFor(0);
  Sample(7, kPlugin);
  Scan("/second.so");
  EXPECT_EQ(Stacks(), Names{"/second.so;"});
}

TEST_F(PluginHost, ALossDoesNotCostTheLibrarysNameAfterIt) {
  LoseRecordsFor(0);
  Sample(7, kPlugin);
  Scan("/first.so");
  EXPECT_EQ(Stacks(), Names{"/first.so;"});
}

TEST(AttributionWithASlowFile, GivesUpItsSamplesBeforeOlderOnesOfOtherFiles) {
  Rig rig(kStart, {}, [] { return 1'000'000; });
  std::string chain;
  PutRaw(chain, kFixed);
  const std::string stack(32 * kKiB, '\0');
  Nanos now = kStart;
  for (const auto& [pid, samples] : {std::pair(7, 1), std::pair(8, 1000)}) {
    rig.attributor.OnTracking({++now, CommRecord{pid, pid, "app", true}});
    rig.attributor.OnTracking({++now, MmapRecord{pid, pid, kFixed, 0x1000, 0, 8, 1, 1, 1, "/app"}});
    const Mapping* mapping = rig.attributor.state().processes.Find(pid)->space.Find(kFixed);
    const auto binary = std::make_shared<Binary>(*mapping->binary);
    binary->image = std::make_shared<Image>();
    rig.attributor.state().processes.Find(pid)->space.Map({kFixed, kFixed + 0x1000, 0, binary});
    for (int i = 0; i < samples; ++i) {
      RawSample sample{++now, kFixed, 1, 1, pid, pid, 0, 0, true, {}, chain};
      sample.stack = stack;
      rig.attributor.OnSample(sample);
    }
  }
  EXPECT_EQ(rig.attributor.Settle(now), kStart + 3) << "the first sample should still wait";
  RecorderStatus status;
  rig.attributor.Report(status);
  EXPECT_GT(status.samples_total, 400);
}

TEST(AttributionWithASlowFile, DoesNotPileUpOpenSegmentsInASmallBuffer) {
  Rig rig(kStart, {.memory = kMiB});
  rig.attributor.OnTracking({kStart + 1, CommRecord{7, 7, "app", true}});
  for (uint64_t i = 0; i < 6000; ++i) {
    const Nanos now = kStart + static_cast<Nanos>(i + 1) * 500 * kMicrosecond;
    std::string chain;
    for (uint64_t depth = 0; depth < 20; ++depth)
      PutRaw(chain, kKernelStart + i % 200 * 32 + depth);
    rig.attributor.OnSample({now, kKernelStart, 1, 1, 7, 7, 0, 0, false, chain});
    if (i % 100 == 0) rig.buffer.Advance(kStart, now + 1);
  }
  EXPECT_GE(rig.buffer.usage().index_bytes, 6000 * sizeof(Sample));
  EXPECT_LE(rig.buffer.usage().index_bytes, kMiB);
}

TEST(AttributionWithAStalledFile, GivesUpAndKeepsTheSample) {
  Rig rig(kStart, {}, [] { return 1'000'000; });
  rig.attributor.OnTracking({kStart + 1, CommRecord{7, 7, "app", true}});
  rig.attributor.OnTracking({kStart + 2, MmapRecord{7, 7, kFixed, 0x1000, 0, 8, 1, 1, 1, "/app"}});
  std::string chain;
  PutRaw(chain, kFixed);
  rig.attributor.OnSample({kStart + 3, kFixed, 1, 1, 7, 7, 0, 0, true, {}, chain});
  EXPECT_EQ(rig.attributor.Settle(kStart + kSecond), kStart + 3);
  EXPECT_EQ(rig.attributor.Settle(kStart + 5 * kSecond), kStart + 5 * kSecond);
  RecorderStatus status;
  rig.attributor.Report(status);
  EXPECT_EQ(status.samples_total, 1);
}

}  // namespace
}  // namespace profd::test
