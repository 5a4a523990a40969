// What the model makes of readings of /proc, and how execs are counted.
#include <gtest/gtest.h>
#include <unistd.h>

#include <map>

#include "daemon/record/process/exec_counter.h"
#include "support/paths.h"

namespace profd {
namespace {

constexpr int32_t kShell = 10;
constexpr uint32_t kAlice = 1000;

class Host : public testing::Test {
 protected:
  Host() { Exec(kShell, "bash"); }

  void Fork(int32_t pid, int32_t parent = kShell) {
    model_.Apply(++now_, ForkRecord{pid, parent, pid, parent});
  }
  void Exec(int32_t pid, const std::string& name) {
    model_.Apply(++now_, CommRecord{pid, pid, name, true});
  }
  void Exit(int32_t pid) { model_.Apply(++now_, ExitRecord{pid, pid}); }

  Description Read(int32_t pid, uint32_t uid, const std::string& script) {
    model_.Find(pid)->being_described = true;
    now_ += 2;
    return {model_.Find(pid)->key, now_ - 1, now_, uid, uid != 0, script, "/" + script};
  }
  void Merge(const Description& description) {
    model_.MergeDescription(description, std::make_shared<LateName>(LateName{
                                             true, description.uid == 0 ? "root" : "alice"}));
  }
  ProcessDetails Of(int32_t pid) const { return model_.Find(pid)->traits->Details(); }

  Nanos now_ = kMinute;
  ProcessModel model_{{[](Process&) {}, [](Process&) {}, [](Process&) {}}};
};

using Details = Host;

TEST_F(Details, OfAForkedWorkerComeFromItsParent) {
  const Description reading = Read(kShell, kAlice, "job.sh");
  Fork(11);
  Merge(reading);
  EXPECT_EQ(Of(11), (ProcessDetails{kAlice, "alice", "job.sh", "bash", "job.sh"}));
}

TEST_F(Details, KeepOnlyTheParentAndAFixedUserAcrossAnExec) {
  Merge(Read(kShell, kAlice, "job.sh"));
  Fork(11);
  Exec(11, "grep");
  EXPECT_EQ(Of(11), (ProcessDetails{kAlice, "alice", "", "bash", "job.sh"}));
}

TEST_F(Details, TakeNoUserFromAParentThatCouldChangeIt) {
  Merge(Read(kShell, 0, "job.sh"));
  Fork(11);
  EXPECT_EQ(Of(11).uid, std::nullopt);
}

TEST_F(Details, TakeNoUserThatTheParentGotAfterTheFork) {
  model_.Find(kShell)->being_described = true;
  Fork(11);
  Merge(Read(kShell, kAlice, "job.sh"));
  EXPECT_EQ(Of(11).uid, std::nullopt);
}

TEST_F(Details, LoseTheUserAtASetuidExec) {
  Merge(Read(kShell, kAlice, ""));
  Exec(kShell, "sudo");
  const Description too_early = Read(kShell, kAlice, "");
  Exit(kShell);
  model_.Apply(++now_, MmapRecord{kShell, kShell, 0x1000, 0x1000, 0, 8, 1, 1, 1, "/sudo"});
  Merge(too_early);
  EXPECT_EQ(Of(kShell).uid, std::nullopt);
}

TEST_F(Details, IgnoreAReadingFromBeforeAnExec) {
  const Description reading = Read(kShell, kAlice, "job.sh");
  Exec(kShell, "bash");
  Merge(reading);
  EXPECT_EQ(Of(kShell), ProcessDetails());
}

TEST_F(Details, IgnoreAReadingThatMayBeOfThePidsNextUser) {
  Description reading = Read(kShell, kAlice, "other.sh");
  Exit(kShell);
  reading.ended = ++now_;
  Merge(reading);
  EXPECT_EQ(Of(kShell), ProcessDetails());
}

TEST_F(Details, IgnoreAReadingFromWhileRecordsWereLost) {
  const Description reading = Read(kShell, kAlice, "other.sh");
  model_.Distrust(++now_);
  model_.Merge(ScannedProcess{kShell, ++now_, now_, 1, 1, {{kShell, "bash"}}});
  Merge(reading);
  EXPECT_EQ(Of(kShell), ProcessDetails());
}

TEST_F(Details, AreReadAgainAfterRecordsWereLost) {
  Merge(Read(kShell, kAlice, "old.sh"));
  model_.Expire(now_);
  model_.Distrust(++now_);
  model_.Merge(ScannedProcess{
      kShell, ++now_, now_, 1, 1, {{kShell, "bash"}}, {{0x1000, 0x2000, 0, 8, 1, 1, "/bash"}}});
  EXPECT_TRUE(model_.TakeWantedDescriptions().at(0).wants_script);
  Merge(Read(kShell, kAlice, ""));
  EXPECT_EQ(Of(kShell).script, "");
}

TEST_F(Details, NameNoParentWhosePidWasReused) {
  model_.Merge(ScannedProcess{20, ++now_, now_, 19, kSecond, {{20, "orphan"}}});
  Fork(19);
  Merge(Read(20, kAlice, ""));
  EXPECT_EQ(Of(20).parent_name, "");
}

TEST_F(Details, OfEarlierSamplesSurviveAChangeOfUser) {
  const test::TempDir proc;
  proc.Write("10/status", "");
  Merge(Read(kShell, geteuid() + 1, "job.sh"));
  const std::shared_ptr<const Traits> before = model_.Find(kShell)->traits;
  const uint64_t serial = (*model_.ThreadFor(kShell, kShell, now_))->serial;
  model_.Review(*model_.Find(kShell), ++now_, proc.path());
  EXPECT_EQ(Of(kShell), (ProcessDetails{.script = "job.sh"}));
  EXPECT_EQ(before->Details().uid, geteuid() + 1);
  EXPECT_NE((*model_.ThreadFor(kShell, kShell, now_))->serial, serial);
}

TEST_F(Details, AreNotWantedOfProcessesThatHaveEnded) {
  Fork(11);
  Exec(11, "true");
  Exit(11);
  const std::vector<DescriptionRequest> requests = model_.TakeWantedDescriptions();
  ASSERT_EQ(requests.size(), 1);
  EXPECT_EQ(requests[0].key.pid, kShell);
}

TEST(UserName, ComesFromTheHostsFileInAContainer) {
  const test::TempDir host;
  host.Write("etc/passwd", "toor:x:0:0::/:/bin/sh\nalice:x:1000:1000::/:/bin/sh\n");
  EXPECT_EQ(LookUpUserName({.host = host.path()}, kAlice), "alice");
  EXPECT_EQ(LookUpUserName({.host = host.path()}, 1), "");
  EXPECT_EQ(LookUpUserName({}, 0), "root");
}

class Execs : public Host {
 protected:
  void Launch(int32_t parent, const std::string& program) {
    Fork(++last_pid_, parent);
    Exec(last_pid_, program);
    counter_.Count(now_, last_pid_);
    Exit(last_pid_);
  }
  std::map<int32_t, uint32_t> ByParent() {
    counter_.Settle(now_, false);
    std::map<int32_t, uint32_t> counts;
    for (const Row& row : rows_) counts[row.parent] += row.count;
    return counts;
  }

  struct Row {
    int32_t parent;
    std::string cgroup;
    std::string program;
    uint32_t count;
  };
  std::vector<Row> rows_;
  int32_t last_pid_ = 100000;
  ExecCounter counter_{model_, [](Process&, Nanos) { return true; },
                       [this](const LiveExecs& execs) {
                         rows_.push_back({execs.parent->key.pid, execs.cgroup->path,
                                          std::string(execs.program), execs.count});
                       }};
};

TEST_F(Execs, AreCountedInTenthsOfASecond) {
  for (int i = 0; i < 2000; ++i, now_ += kMillisecond) Launch(kShell, "true");
  EXPECT_EQ(ByParent(), (std::map<int32_t, uint32_t>{{kShell, 2000}}));
  EXPECT_EQ(rows_.size(), 20);
}

TEST_F(Execs, OfEverNewProgramsKeepTheirTotal) {
  for (int i = 0; i < 1000; ++i) Launch(kShell, std::to_string(i));
  EXPECT_EQ(ByParent()[kShell], 1000);
  EXPECT_LE(rows_.size(), ExecCounter::kMostPrograms + 1);
}

TEST_F(Execs, OfACrowdOfParentsDoNotHideTheBusiest) {
  for (int32_t parent = 100; parent < 1100; ++parent) {
    Exec(parent, "gcc");
    for (const char* program : {"cc1", "as", "ld"}) Launch(parent, program);
  }
  for (int i = 0; i < 50; ++i) Launch(kShell, "true");
  std::map<int32_t, uint32_t> counts = ByParent();
  EXPECT_EQ(counts[kShell], 50);
  EXPECT_EQ(counts.size(), ExecCounter::kMostParents);
  EXPECT_EQ(counts[-1], 3 * (1000 - (ExecCounter::kMostParents - 2)));
  EXPECT_LE(rows_.size(), ExecCounter::kMostPrograms + ExecCounter::kMostParents);
}

TEST_F(Execs, OfTooManySubshellsCountAsTheirShells) {
  for (int32_t subshell = 100; subshell < 600; ++subshell) {
    Fork(subshell);
    Launch(subshell, "date");
  }
  EXPECT_EQ(ByParent()[kShell], 500 - ExecCounter::kMostParents / 2);
}

TEST_F(Execs, OfTooManyBriefHelpersCountAsTheirStarters) {
  for (int32_t helper = 100; helper < 600; ++helper) {
    Fork(helper);
    Exec(helper, "sh");
    Launch(helper, "date");
    Exit(helper);
  }
  EXPECT_EQ(ByParent()[kShell], 500 - ExecCounter::kMostParents / 2);
}

TEST_F(Execs, OfAShortServiceAreNotPutInSystemdsCgroup) {
  Merge(Read(kShell, 0, "init.scope"));
  Fork(11);
  Exec(11, "sh");
  Launch(11, "date");
  EXPECT_EQ(ByParent()[11], 1);
  EXPECT_EQ(rows_.at(0).cgroup, "");
}

TEST_F(Execs, WaitForTheCgroupOfAParentThatIsBeingRead) {
  Launch(kShell, "true");
  const Description reading = Read(kShell, 0, "job.sh");
  EXPECT_LT(counter_.Settle(now_, false), now_);
  Merge(reading);
  EXPECT_EQ(counter_.Settle(now_, false), now_);
  EXPECT_EQ(rows_.at(0).cgroup, "/job.sh");
}

TEST_F(Execs, DoNotWaitLongForAReadingThatIsStuck) {
  Launch(kShell, "true");
  Read(kShell, 0, "job.sh");
  now_ += kSecond;
  EXPECT_EQ(ByParent()[kShell], 1);
}

}  // namespace
}  // namespace profd
