// profd as a process: its command line, its start, its reload and its end.
#include <gmock/gmock.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "lib/base/version.h"
#include "support/check.h"
#include "support/daemon.h"

namespace profd::test {
namespace {

using std::filesystem::exists;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::StartsWith;

constexpr uid_t kUnusedId = 54321;
const Argv kLowRate = {"sampling.frequency=99"};

// With an empty configuration in `dir`.
Argv Profd(const TempDir& dir, const std::string& socket = "", const std::string& state = "") {
  return {BuildPath("bin/profd"),
          "--config",
          dir.Write("profd.toml", ""),
          "--socket",
          socket.empty() ? dir / "run/profd.sock" : socket,
          "--state-dir",
          state.empty() ? dir / "state" : state};
}

Argv AsUser(uid_t id) {
  const std::string number = std::to_string(id);
  return {"setpriv", "--reuid", number, "--regid", number, "--clear-groups"};
}

struct stat StatOf(const std::string& path) {
  struct stat status{};
  EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
  return status;
}

UniqueFd BoundSocket(const std::string& path, int type) {
  UniqueFd fd(socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  EXPECT_EQ(bind(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof address), 0);
  return fd;
}

void Reload(Daemon& daemon, const std::string& settings) {
  const std::string count =
      "[.server.reloads_total, .server.reload_failures_total] | map(. // 0 | tonumber) | add";
  const double before = daemon.StatusNumber(count);
  daemon.dir().Write("profd.toml", settings);
  daemon.process().Signal(SIGHUP);
  ASSERT_TRUE(Eventually([&] { return daemon.StatusNumber(count) > before; }));
}

TEST(CommandLine, ChecksAndPrintsSettingsWithoutStarting) {
  const TempDir dir;
  EXPECT_EQ(RunCommand(Profd(dir) + Argv{"--check-config"}).status, 0);
  const std::string printed = OutputOf(
      Profd(dir) + Argv{"--set", "buffer.max_age=5s", "--set", "labels.a=b c", "--print-config"});
  EXPECT_THAT(printed, AllOf(HasSubstr("\"5s\""), HasSubstr("\"b c\""), HasSubstr(dir / "state")));
  EXPECT_EQ(OutputOf({BuildPath("bin/profd"), "--config", dir.Write("again.toml", printed),
                      "--print-config"}),
            printed);
  EXPECT_FALSE(exists(dir / "run") || exists(dir / "state"));
  EXPECT_THAT(OutputOf({BuildPath("bin/profd"), "--version"}), StartsWith("profd "));
}

TEST(CommandLine, BadUsageIsTwoAndBadSettingsAreOne) {
  const TempDir dir;
  EXPECT_EQ(RunCommand(Profd(dir) + Argv{"--frequency=5"}).status, 2);
  EXPECT_EQ(RunCommand(Profd(dir) + Argv{"--log-level", "loud"}).status, 2);
  const Argv profd = Profd(dir);
  dir.Write("profd.toml", "[sampling]\nfrequncy = 5\n");
  for (const Argv& argv : {profd, profd + Argv{"--check-config"}}) {
    const Outcome outcome = RunCommand(argv);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("profd.toml:2"), HasSubstr("sampling.frequency")));
  }
  const Outcome missing =
      RunCommand({BuildPath("bin/profd"), "--config", dir / "absent.toml", "--check-config"});
  EXPECT_EQ(missing.status, 1);
  EXPECT_THAT(missing.err, HasSubstr("absent.toml"));
}

TEST(Start, ASecondInstanceOnTheSocketOrTheStateIsRefused) {
  const Daemon first(kLowRate);
  const TempDir dir;
  const Outcome same_socket = RunCommand(Profd(dir, first.socket()));
  EXPECT_EQ(same_socket.status, 1);
  EXPECT_THAT(same_socket.err, HasSubstr("another profd is already running on " + first.socket()));
  const Outcome same_state = RunCommand(Profd(dir, "", first.state_dir() + "/."));
  EXPECT_EQ(same_state.status, 1);
  EXPECT_THAT(same_state.err, AllOf(HasSubstr("already running"), HasSubstr("--state-dir")));

  const Daemon beside(kLowRate);
  EXPECT_EQ(first.Ctl({"status"}).status, 0);
}

TEST(Start, TakesOverFromAKilledDaemonAndLeavesNothingAfterAStop) {
  Daemon daemon(kLowRate);
  daemon.Stop(SIGKILL);
  ASSERT_TRUE(exists(daemon.socket()));
  daemon.Start(kLowRate);
  EXPECT_EQ(daemon.Stop(SIGINT).status, 0);
  EXPECT_FALSE(exists(daemon.socket()) || exists(daemon.socket() + ".lock"));
}

TEST(Start, NeedsItsOwnWorkerBesideIt) {
  const TempDir dir;
  Argv copy = Profd(dir);
  copy[0] = dir.Copy(copy[0], "profd");
  const Outcome alone = Child(copy).Wait(30 * kSecond);
  EXPECT_EQ(alone.status, 1);
  EXPECT_THAT(alone.err, AllOf(HasSubstr(dir / "profd-worker"), HasSubstr("install it beside")));

  std::string worker = Must(ReadFile(BuildPath("bin/profd-worker"), kGiB));
  const std::string version(Version());
  for (size_t at = 0; (at = worker.find(version + '\0', at)) != std::string::npos;)
    worker[at] = 'X';
  ASSERT_EQ(chmod(dir.Write("profd-worker", worker).c_str(), 0700), 0);
  const Outcome mixed = Child(copy).Wait(30 * kSecond);
  EXPECT_EQ(mixed.status, 1);
  EXPECT_THAT(mixed.err, HasSubstr("its version is X" + version.substr(1) + ", not " + version));

  const size_t needed = worker.find("libseccomp.so");
  ASSERT_NE(needed, std::string::npos);
  worker[needed] = 'X';
  ASSERT_EQ(chmod(dir.Write("profd-worker", worker).c_str(), 0700), 0);
  const Outcome lacking = Child(copy).Wait(30 * kSecond);
  EXPECT_EQ(lacking.status, 1);
  EXPECT_THAT(lacking.err, HasSubstr("run it by hand to see if it lacks a library"));
  EXPECT_THAT(RunCommand({dir / "profd-worker"}).err, HasSubstr("Xibseccomp.so"));
  EXPECT_EQ(RunCommand({BuildPath("bin/profd-worker")}).status, 2);
}

TEST(Start, NeverReplacesAFileOrAnotherProgramsSocket) {
  const TempDir dir;
  const Outcome on_file = RunCommand(Profd(dir, dir.Write("notes", "precious")));
  EXPECT_EQ(on_file.status, 1);
  EXPECT_THAT(on_file.err, HasSubstr("is not a socket"));
  EXPECT_EQ(Must(ReadFile(dir / "notes")), "precious");

  const UniqueFd other = BoundSocket(dir / "other.sock", SOCK_STREAM);
  ASSERT_EQ(listen(other.get(), 1), 0);
  EXPECT_THAT(RunCommand(Profd(dir, dir / "other.sock")).err, HasSubstr("another program listens"));
  EXPECT_TRUE(exists(dir / "other.sock"));
}

TEST(Start, RefusesDirectoriesThatAnotherUserPrepared) {
  for (const char* foreign : {"run", "state", "state/history"}) {
    const TempDir dir;
    Must(MakeDirectories(dir / foreign));
    ASSERT_EQ(chown((dir / foreign).c_str(), kUnusedId, kUnusedId), 0);
    const Outcome outcome = Child(Profd(dir)).Wait(30 * kSecond);
    EXPECT_EQ(outcome.status, 1) << foreign;
    EXPECT_THAT(outcome.err, HasSubstr(dir / foreign + " belongs to uid 54321"));
  }
}

TEST(Start, WithoutPrivilegesNamesTheCauseAndTheRemedy) {
  const TempDir dir;
  Argv profd = Profd(dir);
  profd[0] = dir.Copy(profd[0], "profd");
  dir.Copy(BuildPath("bin/profd-worker"), "profd-worker");
  const Outcome no_directory = RunCommand(AsUser(kUnusedId) + profd);
  EXPECT_EQ(no_directory.status, 1);
  EXPECT_THAT(no_directory.err, AllOf(HasSubstr("Permission denied"), HasSubstr("as root")));

  if (std::stoi(Must(ReadFile("/proc/sys/kernel/perf_event_paranoid"))) < 1) {
    GTEST_SKIP() << "this kernel lets anyone record";
  }
  ASSERT_EQ(chown(dir.path().c_str(), kUnusedId, kUnusedId), 0);
  const Outcome no_events = RunCommand(AsUser(kUnusedId) + profd);
  EXPECT_EQ(no_events.status, 1);
  EXPECT_THAT(no_events.err, AllOf(HasSubstr("perf_event_paranoid"), HasSubstr("root")));
}

TEST(Start, WithoutAPmuNamesTheEventAndTheRemedy) {
  const TempDir dir;
  Child profd(Profd(dir) + Argv{"--set", "sampling.events=cycles"});
  ASSERT_TRUE(Eventually([&] { return !profd.Running() || exists(dir / "run/profd.sock"); }));
  if (profd.Running()) GTEST_SKIP() << "this machine has a PMU";
  const Outcome outcome = profd.Wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("cycles"), HasSubstr("PMU"), HasSubstr("cpu-clock")));
}

TEST(Start, KeepsItsMemoryAndItsStatePrivate) {
  const TempDir dir;
  OutputOf({"mkdir", "--mode=0777", dir / "state"});
  const Child profd(Argv{"setpriv", "--regid", std::to_string(kUnusedId), "--clear-groups"} +
                    Profd(dir) + Argv{"--set", "server.group=no-such-group"});
  ASSERT_TRUE(profd.AwaitOutput("is recording"));
  const std::string proc = "/proc/" + std::to_string(profd.pid());
  // The kernel shows the files of a process that is not dumpable as root's.
  EXPECT_EQ(StatOf(proc + "/maps").st_gid, 0U);
  EXPECT_THAT(Must(ReadFile(proc + "/limits")), ContainsRegex("core file size +0 +0"));
  EXPECT_EQ(StatOf(dir / "state").st_mode & 0777, 0700U);
  EXPECT_EQ(StatOf(dir / "run").st_mode & 0777, 0755U);
  EXPECT_EQ(StatOf(dir / "run/profd.sock").st_mode & 0777, 0600U);
  EXPECT_THAT(profd.err(), HasSubstr("groupadd --system no-such-group"));
}

TEST(Access, TheGroupReadsOnlyRootDeletesAndOthersAreRefused) {
  Daemon daemon(kLowRate);
  const TempDir home;
  ASSERT_EQ(chmod(home.path().c_str(), 0777), 0);
  const Argv profctl = {"env", "HOME=" + home.path(),
                        home.Copy(BuildPath("bin/profctl"), "profctl"), "--socket",
                        daemon.socket()};
  const auto run = [&](uid_t id, const Argv& arguments) {
    return RunCommand(AsUser(id) + profctl + arguments, home.path());
  };
  EXPECT_EQ(run(kUnusedId, {"status"}).status, 3);
  Reload(daemon, "server.group = \"54321\"\n");
  const Outcome stranger = run(kUnusedId + 1, {"status"});
  EXPECT_EQ(stranger.status, 3);
  EXPECT_THAT(stranger.err, HasSubstr("group"));

  OutputOf({WorkloadPath("spin_a"), "50"});
  EXPECT_EQ(run(kUnusedId, {"snapshot"}).status, 0);
  const Outcome kept = run(kUnusedId, {"snapshot", "--keep"});
  ASSERT_EQ(kept.status, 0) << kept.err;
  const std::string id(Trim(kept.out));
  const Outcome refused = run(kUnusedId, {"rm", id});
  EXPECT_EQ(refused.status, 3);
  EXPECT_THAT(refused.err, HasSubstr("only root"));
  EXPECT_EQ(daemon.Ctl({"rm", id}).status, 0);

  const std::string log = daemon.Stop(SIGTERM).err;
  EXPECT_THAT(log, ContainsRegex("audit: [^\n]*uid 54321, pid [0-9]+. took a snapshot"));
  EXPECT_THAT(log, ContainsRegex("audit: [^\n]*uid 54321, pid [0-9]+. was refused DeleteCapture"));
  EXPECT_THAT(log, ContainsRegex("audit: root .uid 0, pid [0-9]+. deleted capture " + id));
}

TEST(Reload, AppliesNewSettingsAndKeepsTheBuffer) {
  Daemon daemon(kLowRate + Argv{"history.disk=0"});
  Child before({WorkloadPath("spin_a"), "200"});
  before.Wait();
  Reload(daemon, "labels.zone = \"b\"\nsampling.stacks = \"fp\"\nbuffer.memory = \"32MiB\"\n");
  EXPECT_EQ(
      daemon.StatusText("[.labels.zone, .sampling.stacks, .buffer.limit_bytes] | join(\" \")"),
      "b fp 33554432");
  EXPECT_EQ(daemon.StatusNumber(".proc_scans_total"), 1);
  const std::string folded =
      daemon.Snapshot({"--last", "5m", "--pid", std::to_string(before.pid())}, "before.folded");
  EXPECT_THAT(Must(ReadFile(folded)), HasSubstr("spin_a;"));
}

TEST(Reload, ChangesNothingIfAnyOfItFails) {
  Daemon daemon(kLowRate);
  Reload(daemon, "labels.zone = \"a\"\n");
  for (const auto& [bad, complaint] :
       {std::pair{"buffer.memroy = 1", "buffer.memory"},
        std::pair{"[server]\nlisten = \"127.0.0.1:0\"\n"
                  "tls = {cert = \"/absent\", key = \"/absent\", client_ca = \"/absent\"}",
                  "server.tls.cert"}}) {
    Reload(daemon, "labels.zone = \"b\"\n" + std::string(bad) + "\n");
    EXPECT_EQ(daemon.StatusText(".labels.zone"), "a");
    EXPECT_THAT(daemon.StatusText(".warnings"),
                AllOf(HasSubstr("reload was refused"), HasSubstr(complaint)));
  }
  Reload(daemon, "labels.zone = \"c\"\nhttp.listen = \"127.0.0.1:0\"\n");
  EXPECT_EQ(daemon.StatusText(".labels.zone"), "c");
  EXPECT_THAT(daemon.StatusText(".warnings"),
              AllOf(HasSubstr("restart profd to apply http.listen"), Not(HasSubstr("refused"))));
}

// Stands where systemd would. tests/vm has the same under the real one.
class Systemd : public testing::Test {
 protected:
  std::string Received() {
    char datagram[4096];
    for (ssize_t size; (size = recv(socket_.get(), datagram, sizeof datagram, 0)) > 0;) {
      if (size == sizeof datagram) continue;  // systemd ignores what is longer than this.
      received_ += std::string(datagram, size) + "\n";
    }
    return received_;
  }

  bool Await(const std::string& text) {
    if (!Eventually([&] { return Received().find(text) != std::string::npos; })) return false;
    received_.erase(0, received_.find(text) + text.size());
    return true;
  }

  int RecordingThread() const {
    const std::string tasks = "/proc/" + std::to_string(profd_.pid()) + "/task/";
    for (const std::string& tid : Must(ListDirectory(tasks))) {
      if (ReadFile(tasks + tid + "/comm").value_or("") == "profd-record\n") return std::stoi(tid);
    }
    return -1;
  }

  TempDir dir_;
  UniqueFd socket_ = BoundSocket(dir_ / "notify", SOCK_DGRAM);
  std::string received_;
  Child profd_{Argv{"env", "NOTIFY_SOCKET=" + dir_ / "notify", "WATCHDOG_USEC=1000000", "sh", "-c",
                    R"(export JOURNAL_STREAM=$(stat -L -c %d:%i /dev/stderr); exec "$@")", "sh"} +
               Profd(dir_)};
};

TEST_F(Systemd, HearsOfReadinessReloadAndStopAndGetsLogLevels) {
  ASSERT_TRUE(Await("READY=1\nSTATUS=recording cpu-clock at 99 Hz"));
  EXPECT_EQ(
      RunCommand({BuildPath("bin/profctl"), "--socket", dir_ / "run/profd.sock", "status"}).status,
      0);
  dir_.Write("profd.toml", "nonsense");
  profd_.Signal(SIGHUP);
  EXPECT_TRUE(Await("RELOADING=1"));
  EXPECT_TRUE(Await("READY=1"));
  profd_.Signal(SIGTERM);
  EXPECT_TRUE(Await("STOPPING=1"));
  const Outcome outcome = profd_.Wait();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("<6>profd "), HasSubstr("<3>the reload was refused")));
}

TEST_F(Systemd, TheWatchdogIsFedOnlyWhileTheRecordingThreadRuns) {
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(Await("WATCHDOG=1"));
  const int thread = RecordingThread();
  ASSERT_EQ(ptrace(PTRACE_SEIZE, thread, 0, 0), 0);
  ASSERT_EQ(ptrace(PTRACE_INTERRUPT, thread, 0, 0), 0);
  ASSERT_EQ(waitpid(thread, nullptr, __WALL), thread);
  Received();
  received_.clear();
  Sleep(3 * kSecond);
  // One may have been on its way, and one more be owed for the thread's last round.
  EXPECT_LE(Split(Received(), '\n').size(), 2U);
  received_.clear();
  ASSERT_EQ(ptrace(PTRACE_DETACH, thread, 0, 0), 0);
  EXPECT_TRUE(Await("WATCHDOG=1"));
}

TEST_F(Systemd, HearsOfTheEndOfAReloadWithManyMistakes) {
  ASSERT_TRUE(Await("READY=1"));
  std::string mistakes;
  for (char c = 'a'; c <= 'z'; ++c) mistakes += std::string(200, c) + " = 1\n";
  dir_.Write("profd.toml", mistakes);
  profd_.Signal(SIGHUP);
  ASSERT_TRUE(Await("RELOADING=1"));
  ASSERT_TRUE(Await("READY=1"));
  EXPECT_THAT(Received(), HasSubstr("reload was refused"));
}

TEST(CommandLine, TheCheckReadsTheCertificatesThatAStartWould) {
  const TempDir dir;
  const std::string junk = dir.Write("junk.pem", "junk");
  const Outcome outcome =
      RunCommand(Profd(dir) + Argv{"--check-config", "--set", "http.listen=127.0.0.1:0", "--set",
                                   "http.tls.cert=" + junk, "--set", "http.tls.key=" + junk});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("http.tls.cert: " + junk));
}

}  // namespace
}  // namespace profd::test
