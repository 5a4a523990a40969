#include "worker/sandbox/worker.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <csignal>
#include <filesystem>
#include <future>

#include "daemon/base/wakeup.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/paths.h"
#include "worker/sandbox/cpu_budget.h"
#include "worker/sandbox/job_series.h"

namespace profd::test {
namespace {

using Fds = std::span<const int>;
using Reply = Result<std::string>;

Reply Echo(Fds fds, std::string_view argument) {
  std::string out(argument);
  for (const int fd : fds) out += ReadAll(fd).value_or("unreadable");
  return out;
}

Reply Hang(Fds, std::string_view) {
  while (true) Sleep(kSecond);
}

// What the sandbox lets through of things that a parser has no need for.
Reply Stray(Fds, std::string_view own_file) {
  std::string allowed;
  if (open(std::string(own_file).c_str(), O_RDONLY) >= 0) allowed += "open ";
  if (socket(AF_UNIX, SOCK_STREAM, 0) >= 0) allowed += "socket ";
  if (kill(getpid(), 0) == 0) allowed += "kill ";
  if (setpriority(PRIO_PROCESS, 0, -1) == 0) allowed += "priority ";
  const pid_t child = fork();
  if (child == 0) _exit(0);
  if (child > 0) allowed += "fork ";
  for (int fd = 4; fd < 64; ++fd) {
    if (fcntl(fd, F_GETFD) >= 0) allowed += "descriptor ";
  }
  return allowed;
}

// Fails in any process that has run it before.
Reply Once(Fds, std::string_view) {
  static bool ran = false;
  if (std::exchange(ran, true)) __builtin_trap();
  return std::string("first");
}

constexpr Nanos kBurned = 50 * kMillisecond;

Reply Burn(Fds, std::string_view then) {
  for (const Nanos end = ThreadCpuTime() + kBurned; ThreadCpuTime() < end;) {
  }
  if (then == "crash") __builtin_trap();
  if (then == "fail") return Error{Code::kNotFound, "failed"};
  return std::string();
}

constexpr WorkerJob kJobs[] = {
    {"burn", Burn},
    {"once", Once},
    {"pid", [](Fds, std::string_view) -> Reply { return std::to_string(getpid()); }},
    {"echo", Echo},
    {"hang", Hang},
    {"stray", Stray},
    {"crash", [](Fds, std::string_view) -> Reply { __builtin_trap(); }},
    {"hoard", [](Fds, std::string_view) -> Reply { return std::string(kGiB, 'x').substr(0, 1); }},
    {"refuse", [](Fds, std::string_view) -> Reply { return Error{Code::kNotFound, "no\x1b[2J"}; }},
};

std::vector<int> ChildrenOf(int pid) {
  std::vector<int> children;
  for (const std::string& name : Must(ListDirectory("/proc"))) {
    const std::string status = ReadFile("/proc/" + name + "/status").value_or("");
    if (status.find("\nPPid:\t" + std::to_string(pid) + "\n") != std::string::npos) {
      children.push_back(std::stoi(name));
    }
  }
  return children;
}

std::string StatusField(int pid, const std::string& field) {
  const std::string status = Must(ReadFile("/proc/" + std::to_string(pid) + "/status"));
  const size_t start = status.find("\n" + field + ":") + field.size() + 2;
  return std::string(Trim(status.substr(start, status.find('\n', start) - start)));
}

class WorkerTest : public testing::Test {
 protected:
  Reply Run(std::string_view job, const WorkerLimits& limits = {}, std::string_view argument = "") {
    return worker_->Run(job, {}, argument, limits);
  }
  void ExpectStillWorks() { EXPECT_EQ(Must(Run("echo", {}, "alive")), "alive"); }
  static int Server() { return ChildrenOf(getpid()).at(0); }

  std::unique_ptr<Worker> worker_ = Must(Worker::Start());
};

TEST_F(WorkerTest, ReadsFilesThatOnlyRootCouldOpen) {
  const TempDir dir;
  const UniqueFd file = Must(OpenFile(dir / "private", O_RDWR | O_CREAT, 0600));
  ASSERT_EQ(pwrite(file.get(), "content", 7, 0), 7);
  const int fd = file.get();
  const std::string large(3 * kMiB, 'a');
  EXPECT_TRUE(Must(worker_->Run("echo", {&fd, 1}, large, {})) == large + "content");
}

TEST_F(WorkerTest, JobsHaveNoPrivilegesAndEndWhenCancelled) {
  const Wakeup cancel = Must(Wakeup::Create());
  auto reply = std::async([&] { return Run("hang", {.cancel_fd = cancel.fd()}); });
  int job = 0;
  ASSERT_TRUE(Eventually([&] {
    const std::vector<int> jobs = ChildrenOf(Server());
    return !jobs.empty() && StatusField(job = jobs[0], "Seccomp") == "2";
  }));
  EXPECT_EQ(StatusField(job, "Uid"), "65534\t65534\t65534\t65534");
  EXPECT_EQ(StatusField(job, "Gid"), "65534\t65534\t65534\t65534");
  EXPECT_EQ(StatusField(job, "Groups"), "");
  EXPECT_EQ(StatusField(job, "CapPrm"), "0000000000000000");
  EXPECT_EQ(StatusField(job, "NoNewPrivs"), "1");

  ExpectStillWorks();  // Beside the one that hangs.
  cancel.Signal();
  EXPECT_EQ(reply.get().error().code, Code::kCancelled);
  EXPECT_TRUE(Eventually([] { return ChildrenOf(Server()).empty(); }));
}

TEST_F(WorkerTest, AnUrgentJobLosesItsPriorityIfItGoesOn) {
  const Wakeup cancel = Must(Wakeup::Create());
  auto reply = std::async([&] { return Run("hang", {.nice = -5, .cancel_fd = cancel.fd()}); });
  for (const int nice : {-5, 0}) {
    EXPECT_TRUE(Eventually([&] {
      const std::vector<int> jobs = ChildrenOf(Server());
      return !jobs.empty() && getpriority(PRIO_PROCESS, jobs[0]) == nice;
    })) << nice;
  }
  cancel.Signal();
}

TEST_F(WorkerTest, JobsCanOpenAndStartNothing) {
  const TempDir dir;
  EXPECT_EQ(Must(Run("stray", {}, dir.path())), "");
}

TEST_F(WorkerTest, ACrashCostsOneJob) {
  EXPECT_NE(Run("crash").error().message.find("crashed"), std::string::npos);
  ExpectStillWorks();
}

TEST_F(WorkerTest, AJobThatIsKilledIsNotBlamedOnItsInput) {
  const int server = Server();
  auto reply = std::async([&] { return Run("hang"); });
  while (reply.wait_for(std::chrono::milliseconds(10)) != std::future_status::ready) {
    for (const int job : ChildrenOf(server)) kill(job, SIGKILL);
  }
  EXPECT_EQ(reply.get().error().code, Code::kUnavailable);
}

TEST_F(WorkerTest, AHangEndsAtTheTimeLimit) {
  EXPECT_EQ(Run("hang", {.time = 100 * kMillisecond}).error().code, Code::kDeadlineExceeded);
  EXPECT_TRUE(Eventually([] { return ChildrenOf(Server()).empty(); }));
  ExpectStillWorks();
}

TEST_F(WorkerTest, MemoryAndOutputAreLimited) {
  // A sanitizer's allocator makes a report of running out, instead of throwing.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  EXPECT_FALSE(Run("hoard", {.memory = 64 * kMiB}).ok());
#endif
  EXPECT_EQ(Run("echo", {.output = 4}, "12345").error().code, Code::kResourceExhausted);
  ExpectStillWorks();
}

TEST_F(WorkerTest, ErrorsKeepTheirCodeAndArePrintable) {
  const Error error = Run("refuse").error();
  EXPECT_EQ(error.code, Code::kNotFound);
  EXPECT_EQ(error.message, "worker job refuse: no\\x1b[2J");
  EXPECT_EQ(Run("unheard-of").error().code, Code::kUnimplemented);
}

TEST_F(WorkerTest, AJobsCpuTimeIsItsCallersHoweverItEnds) {
  for (const char* then : {"", "fail", "crash"}) {
    TakeThreadCost();
    (void)Run("burn", {}, then);
    EXPECT_GE(TakeThreadCost(), kBurned) << then;
  }
}

TEST_F(WorkerTest, AJobThatOnlyWaitsCostsLittle) {
  TakeThreadCost();
  (void)Run("hang", {.time = kSecond});
  EXPECT_LT(TakeThreadCost(), kSecond / 2);
}

TEST_F(WorkerTest, AKilledServerIsReplaced) {
  const int first = Server();
  kill(first, SIGKILL);
  ExpectStillWorks();
  EXPECT_NE(Server(), first);
}

TEST(Worker, RestartsItsOwnProgramAfterAnUpgrade) {
  const TempDir dir;
  const auto worker = Must(Worker::Start(dir.Copy("/proc/self/exe", "worker")));
  std::filesystem::rename(dir.Write("newer", "not a program"), dir / "worker");
  kill(ChildrenOf(getpid()).at(0), SIGKILL);
  EXPECT_EQ(Must(worker->Run("echo", {}, "alive", {})), "alive");
}

// Were it not so, jobs that hang on a mount beyond the reach of signals could pile up.
TEST_F(WorkerTest, AJobThatOutlastsItsLimitStillOccupiesItsCaller) {
  const int server = Server();
  auto reply = std::async([&] { return Run("hang", {.time = 2 * kSecond}); });
  ASSERT_TRUE(Eventually([&] {
    const std::vector<int> jobs = ChildrenOf(server);
    return !jobs.empty() && StatusField(server, "State").starts_with('S');
  }));
  kill(server, SIGSTOP);  // So nobody ends the job.
  const bool returned = reply.wait_for(std::chrono::seconds(3)) == std::future_status::ready;
  const std::vector<int> jobs = ChildrenOf(server);
  const bool job_lives = !jobs.empty() && StatusField(jobs[0], "State").starts_with('S');
  kill(server, SIGCONT);
  EXPECT_FALSE(returned && job_lives);
  EXPECT_EQ(reply.get().error().code, Code::kDeadlineExceeded);
}

class Series : public WorkerTest {
 protected:
  Reply RunInTurn(std::string_view job, WorkerLimits limits = {}, std::string_view argument = "") {
    const auto turn = series_->NewTurn();
    limits.turn = turn.get();
    return Run(job, limits, argument);
  }

  // Tries again if the machine was so slow that the process grew too old.
  void ExpectOneProcess(const std::function<void(int)>& between, const WorkerLimits& second = {}) {
    EXPECT_TRUE(Eventually([&] {
      series_ = std::make_shared<JobSeries>();
      const std::string first = Must(RunInTurn("pid"));
      between(std::stoi(first));
      return Must(RunInTurn("pid", second)) == first;
    }));
  }

  std::shared_ptr<JobSeries> series_ = std::make_shared<JobSeries>();
};

TEST_F(Series, SharesAProcessThatEndsWithIt) {
  ExpectOneProcess([&](int pid) {
    EXPECT_NE(Must(Run("pid")), std::to_string(pid));
    const auto other = std::make_shared<JobSeries>()->NewTurn();
    EXPECT_NE(Must(Run("pid", {.turn = other.get()})), std::to_string(pid));
  });
  series_.reset();
  EXPECT_TRUE(Eventually([] { return ChildrenOf(Server()).empty(); }));
}

TEST_F(Series, HoldsNoFileBetweenJobsAndStaysInItsSandbox) {
  const TempDir dir;
  ExpectOneProcess([&](int) {
    const UniqueFd file = Must(OpenFile(dir.Write("input", "content"), O_RDONLY));
    const int fd = file.get();
    EXPECT_EQ(Must(worker_->Run("echo", {&fd, 1}, "the ", {.turn = series_->NewTurn().get()})),
              "the content");
    EXPECT_EQ(Must(RunInTurn("stray", {}, dir.path())), "");
  });
}

TEST_F(Series, EachJobRunsAtItsOwnPriority) {
  int process = 0;
  ExpectOneProcess([&](int pid) { process = pid; }, {.nice = 15});
  EXPECT_EQ(getpriority(PRIO_PROCESS, process), 15);
  const int urgent = std::stoi(Must(RunInTurn("pid", {.nice = 1})));
  EXPECT_NE(urgent, process);
  EXPECT_EQ(getpriority(PRIO_PROCESS, urgent), 1);
}

TEST_F(Series, AJobIsNotBlamedForWhatBecameOfTheProcess) {
  EXPECT_EQ(Must(RunInTurn("once")), "first");
  EXPECT_EQ(Must(RunInTurn("once")), "first");
  kill(std::stoi(Must(RunInTurn("pid"))), SIGKILL);
  EXPECT_EQ(Must(RunInTurn("echo", {}, "alive")), "alive");
  EXPECT_EQ(RunInTurn("refuse").error().code, Code::kNotFound);
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST_F(Series, ALaterJobGetsTheMemoryThatItIsAllowed) {
  Must(RunInTurn("pid", {.memory = 16 * kMiB}));
  const std::string large(32 * kMiB, 'a');
  EXPECT_TRUE(Must(RunInTurn("echo", {}, large)) == large);
}
#endif

TEST_F(Series, AJobThatHangsEndsAtItsLimitAndHoldsUpNoOther) {
  Must(RunInTurn("pid"));
  EXPECT_EQ(RunInTurn("hang", {.time = 100 * kMillisecond}).error().code, Code::kDeadlineExceeded);
  EXPECT_TRUE(Eventually([] { return ChildrenOf(Server()).empty(); }));

  Must(RunInTurn("pid"));
  const Wakeup cancel = Must(Wakeup::Create());
  const auto turn = series_->NewTurn();
  auto hung =
      std::async([&] { return Run("hang", {.cancel_fd = cancel.fd(), .turn = turn.get()}); });
  EXPECT_EQ(Must(RunInTurn("echo", {}, "alive")), "alive");
  cancel.Signal();
  EXPECT_EQ(hung.get().error().code, Code::kCancelled);
}

TEST_F(Series, AJobDoesNotInheritALooserLimit) {
  const std::string loose = Must(RunInTurn("pid", {.memory = 2 * kGiB}));
  EXPECT_NE(Must(RunInTurn("pid", {.memory = kGiB})), loose);
}

TEST_F(Series, OnlyAFewProcessesWaitAndNotForLong) {
  std::vector<std::shared_ptr<JobSeries>> all;
  for (int i = 0; i < 5 * kMostKeptProcesses; ++i) {
    all.push_back(series_ = std::make_shared<JobSeries>());
    Must(RunInTurn("pid"));
  }
  // Those whose places have lapsed may be on their way out.
  EXPECT_LE(std::ssize(ChildrenOf(Server())), 3 * kMostKeptProcesses);
  EXPECT_TRUE(Eventually([] { return ChildrenOf(Server()).empty(); }));
  ExpectOneProcess([](int) {});
}

}  // namespace
}  // namespace profd::test

int main(int argc, char** argv) {
  if (profd::IsWorkerInvocation(argc, argv)) return profd::WorkerMain(profd::test::kJobs);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
