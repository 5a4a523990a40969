// Readings of a /proc of the test's own, on their way into the buffer.
#include "daemon/record/pipeline/describer.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>

#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "lib/output/perf_data.h"
#include "lib/recording/segment_reader.h"
#include "rig.h"
#include "support/complaint.h"
#include "support/paths.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

using namespace std::string_literals;

class Describing : public testing::Test {
 protected:
  Describing() { root_.Write("etc/passwd", "alice:x:1000:1000::/:/bin/sh\n"); }

  void Track(const decltype(TrackingRecord::body)& body) {
    rig_.attributor.OnTracking({MonotonicNow(), body});
  }

  // Returns the path of its command line.
  std::string Launch(int32_t pid, const std::string& script) {
    const std::string task = fmt::format("{0}/task/{0}/", pid);
    root_.Write(task + "status", "Name:\tpython3\nUid:\t1000\t1000\t1000\t1000\nCapPrm:\t0\n");
    std::filesystem::create_symlink("/bin/python3.11 (deleted)", root_ / (task + "exe"));
    Track(CommRecord{pid, pid, "python3", true});
    return root_.Write(task + "cmdline", "python3\0"s + script + '\0');
  }

  void Sample(int32_t pid) {
    std::string chain;
    PutRaw(chain, kKernelStart);
    RawSample sample{MonotonicNow(), kKernelStart, 1, 1, pid, pid};
    sample.kernel_chain = chain;
    rig_.attributor.OnSample(sample);
  }

  Window Round() {
    const Nanos now = MonotonicNow();
    describer_.Advance(now);
    rig_.buffer.Publish(rig_.attributor.Settle(now, true));
    return Must(rig_.Open(start_, now));
  }

  // After another round. Throws unless the pid has exactly one entry.
  StoredProcess Stored(int32_t pid) {
    Dictionary dictionary = Must(SegmentReader::ReadEntries(Must(Round().segments.at(0).load())));
    std::erase_if(dictionary.processes, [pid](const auto& each) { return each.key.pid != pid; });
    if (dictionary.processes.size() != 1) throw std::runtime_error("not one entry");
    return dictionary.processes[0];
  }

  ProcessModel& model() { return rig_.attributor.state().processes; }

  const TempDir root_;
  const Nanos start_ = MonotonicNow();
  Rig rig_{start_};
  Describer describer_{
      {.proc = root_.path(), .host = root_.path()}, model(), std::make_shared<CpuBudget>()};
};

TEST_F(Describing, LateDetailsReachTheEntryOfTheFirstSample) {
  Launch(7, "job.py");
  Sample(7);
  EXPECT_TRUE(Eventually([&] { return Stored(7).details.user == "alice"; }));
  Track(CommRecord{7, 7, "renamed"});
  Track(CommRecord{7, 7, "python3"});
  Sample(7);
  EXPECT_EQ(Stored(7).details, (ProcessDetails{1000, "alice", "job.py"}));
}

TEST_F(Describing, AStuckReadingHoldsUpNoOther) {
  const std::string stuck = Launch(7, "");
  std::filesystem::remove(stuck);
  ASSERT_EQ(mkfifo(stuck.c_str(), 0600), 0);
  Sample(7);
  Round();
  Launch(8, "job.py");
  Sample(8);
  EXPECT_TRUE(Eventually([&] { return Stored(8).details.script == "job.py"; }));
  EXPECT_EQ(Stored(7).details.script, "");

  Must(WriteAll(Must(OpenFile(stuck, O_WRONLY)).get(), "python3\0slow.py\0"s));
  EXPECT_TRUE(Eventually([&] { return Stored(7).details.script == "slow.py"; }));
}

TEST_F(Describing, AProgramThatReplacesOneBeingReadNeedsNoSecondSample) {
  const std::string stuck = Launch(7, "");
  std::filesystem::remove(stuck);
  ASSERT_EQ(mkfifo(stuck.c_str(), 0600), 0);
  Round();
  UniqueFd reading = Must(OpenFile(stuck, O_WRONLY));
  std::filesystem::remove_all(root_ / "7");
  Launch(7, "job.py");
  Sample(7);
  Round();
  reading = {};
  EXPECT_TRUE(Eventually([&] {
    Round();
    return model().Find(7)->traits->Details().script == "job.py";
  }));
}

TEST_F(Describing, AReadingFromWithinAnExecIsRepeatedWithoutASecondSample) {
  const std::string arguments = Launch(7, "");
  std::filesystem::remove(arguments);
  ASSERT_EQ(mkfifo(arguments.c_str(), 0600), 0);
  Sample(7);
  Round();
  UniqueFd reading = Must(OpenFile(arguments, O_WRONLY));
  std::filesystem::remove(arguments);
  root_.Write("7/task/7/cmdline", "python3\0job.py\0"s);
  reading = {};
  EXPECT_TRUE(Eventually([&] { return Stored(7).details.script == "job.py"; }));
}

TEST_F(Describing, AStormOfNewProcessesLeavesReadingsForThoseThatAreSampled) {
  constexpr int32_t kProcesses = Describer::kBurst;
  for (int32_t pid = 1; pid <= kProcesses; ++pid) {
    std::filesystem::create_directory(root_ / std::to_string(pid));
    Track(CommRecord{pid, pid, "sleep", true});
  }
  Sample(kProcesses);
  Round();
  int read = 0;
  for (int32_t pid = 1; pid < kProcesses; ++pid) read += model().Find(pid)->being_described;
  EXPECT_EQ(read, Describer::kBurst / 2);
  EXPECT_TRUE(model().Find(kProcesses)->being_described);
}

TEST_F(Describing, PerfDataDoesNotMentionAParentThatWasNotSampled) {
  Track(CommRecord{7, 7, "unsampled", true});
  Track(ForkRecord{8, 7, 8, 7});
  Track(CommRecord{8, 8, "child", true});
  Sample(8);
  EXPECT_EQ(Stored(7).name, "unsampled");
  const Window window = Round();
  StringSink sink;
  Symbolizer nameless("", [](const std::string&) { return nullptr; });
  Must(WritePerfData(window, Must(ReadFacts(window)), {}, {}, nameless, sink));
  const std::string events = OutputOf(
      Perf(root_.Write("perf.data", sink.bytes()), {"script", "--show-task-events", "-F", "pid"}));
  EXPECT_TRUE(Mentions(events, "child:8/8"));
  EXPECT_FALSE(Mentions(events, "unsampled"));
}

}  // namespace
}  // namespace profd::test
