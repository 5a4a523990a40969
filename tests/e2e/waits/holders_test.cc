// Each way to wait has its stack, its reason and, where it is certain, its holder.
#include <sys/syscall.h>
#include <algorithm>

#include <csignal>

#include "stage.h"

namespace profd::test {
namespace {

struct Case {
  std::string name;
  std::string program;
  Argv arguments;  // "FILE" stands for a path.
  std::string function;
  std::string reason;
  bool has_holder = true;
};

void PrintTo(const Case& wait, std::ostream* out) { *out << wait.name; }

class OneWait : public Stage, public testing::WithParamInterface<Case> {};

TEST_P(OneWait, HasItsStackReasonAndHolder) {
  Case wait = GetParam();
  std::ranges::replace(wait.arguments, std::string("FILE"), desk_ / "file");
  const Player player(wait.program, wait.arguments);
  Json thread = Await(player["waiter"], [&](const Json& seen) {
    return HasFrame(seen, wait.function) && seen["reason"] == wait.reason &&
           (!wait.has_holder || seen.contains("holder_tid"));
  });
  EXPECT_GT(thread["kernel_frames"], 0);
  EXPECT_TRUE(HasFrame(thread, "_start") || HasFrame(thread, "start_thread") ||
              thread["frames"][0].get<std::string>().starts_with("libc.so.6+"))
      << thread["frames"];
  if (wait.has_holder) {
    EXPECT_EQ(thread["holder_tid"], player["holder"]);
    return;
  }
  // A holder may take a few passes to find.
  const Argv waiter = {"--tid", std::to_string(player["waiter"])};
  const Json rows = Ask(Argv{"top", "--waits", "--idle"} + waiter + Next(kSecond))["top"]["rows"];
  EXPECT_EQ(rows[0]["reason"], wait.reason);
  EXPECT_EQ(rows[0]["holder"], "");
}

const Case kCases[] = {
    {"Mutex", "wait_locks", {"mutex", "plain"}, "take_the_lock", "lock"},
    {"RecursiveMutex", "wait_locks", {"mutex", "recursive"}, "take_the_lock", "lock"},
    {"RobustMutex", "wait_locks", {"mutex", "robust"}, "take_the_lock", "lock"},
    {"MutexThatInheritsPriority", "wait_locks", {"mutex", "inherit"}, "take_the_lock", "lock"},
    {"MutexWithATimeLimit", "wait_locks", {"mutex", "timed"}, "wait_with_limit", "lock"},
    {"MutexOfTwoProcesses", "wait_locks", {"shared"}, "take_the_lock", "lock"},
    {"WriterBehindAWriter", "wait_locks", {"rwlock", "ww"}, "wait_for_table", "lock"},
    {"ReaderBehindAWriter", "wait_locks", {"rwlock", "wr"}, "wait_for_table", "lock"},
    {"WriterBehindAReader", "wait_locks", {"rwlock", "rw"}, "wait_for_table", "lock", false},
    {"FutexThatLooksLikeAMutex", "wait_locks", {"lookalike"}, "wait_for_lookalike", "lock", false},
    {"ConditionAsMuslHasIt", "wait_locks", {"own_word"}, "wait_on_own_word", "condition", false},
    {"Flock", "wait_locks", {"file", "FILE"}, "lock_the_file", "lock"},
    {"FlockWhoseTakerEnded", "wait_locks", {"inherited_file", "FILE"}, "lock_the_file", "lock"},
    {"RangeOfAFile", "wait_locks", {"range", "FILE"}, "lock_a_range", "lock"},
    {"FullPipe", "wait_peers", {"full_pipe"}, "write_the_log", "pipe"},
    {"PipeWithTwoReaders", "wait_peers", {"crowded_pipe"}, "write_the_log", "pipe", false},
    {"PipeToAThreadThatAChildInherited",
     "wait_peers",
     {"own_pipe"},
     "write_the_log",
     "pipe",
     false},
    {"PipeBehindManyOtherFiles", "wait_peers", {"many_files"}, "write_the_log", "pipe"},
    {"FullUnixSocket", "wait_peers", {"unix_socket", "write"}, "write_the_log", "network"},
    {"SilentUnixSocket", "wait_peers", {"unix_socket", "read"}, "read_the_answer", "network"},
    {"Child", "wait_peers", {"child", "one"}, "reap", "child"},
    {"OnlyChild", "wait_peers", {"child", "any"}, "reap", "child"},
    {"SlowPeer", "wait_peers", {"slow_peer", "read"}, "read_the_answer", "network", false},
    {"SlowPeerWithATimeLimit",
     "wait_peers",
     {"slow_peer", "poll"},
     "call_the_backend",
     "network",
     false},
    {"Stopped", "wait_peers", {"stopped"}, "halt", "stopped", false},
};

INSTANTIATE_TEST_SUITE_P(, OneWait, testing::ValuesIn(kCases), testing::PrintToStringParamName());

using Holders = Stage;

TEST_F(Holders, AConvoyWaitsForWhicheverMemberHasTheLock) {
  const Player convoy("wait_locks", {"convoy"});
  const std::vector<int> members = convoy.All("member");
  AwaitIn(members[0], "take_the_lock");
  const Json top = Ask(Argv{"top", "--waits"} + convoy.Filter() + Next(2 * kSecond))["top"];
  const Json& row = top["rows"][0];
  EXPECT_EQ(row["name"], "take_the_lock");
  EXPECT_EQ(row["reason"], "lock");
  EXPECT_NEAR(row["self"]["threads"].get<double>(), 3, 0.4);
  EXPECT_EQ(row["holders"], members.size());
  EXPECT_NEAR(Find(top["rows"], "name", "hold_the_lock")["self"]["threads"].get<double>(), 1, 0.2);

  // A pass takes a moment, in which the lock seldom changes hands.
  int named = 0;
  int holding = 0;
  while (named < 60) {
    const Json threads = Ask(Argv{"threads"} + convoy.Filter())["threads"];
    for (const Json& thread : threads) {
      if (!thread.contains("holder_tid")) continue;
      ASSERT_EQ(std::ranges::count(members, thread["holder_tid"].get<int>()), 1);
      ++named;
      const Json holder = Find(threads, "tid", thread["holder_tid"]);
      holding += !holder.is_null() && HasFrame(holder, "hold_the_lock");
    }
  }
  EXPECT_GE(holding, named * 3 / 4);
}

TEST_F(Holders, ADeadlockOutlivesItsProcess) {
  Player stuck("wait_locks", {"deadlock", "0"});
  const int transfer = stuck["transfer"];
  const int audit = stuck["audit"];
  for (const int tid : {transfer, audit}) AwaitIn(tid, "take_the_lock");
  Sleep(500 * kMillisecond);
  const Argv moment = Argv{"threads", "--at", Epoch(WallNow())} + stuck.Filter();
  stuck.Signal(SIGKILL);
  stuck.Wait();
  EXPECT_TRUE(Eventually([&] { return Ask(Argv{"threads"} + stuck.Filter())["threads"].empty(); }));

  // From the history, too.
  daemon_.Stop(SIGTERM);
  daemon_.Start();
  const Json dump = Ask(moment);
  ASSERT_EQ(dump["deadlocks"].size(), 1);
  EXPECT_EQ(dump["deadlocks"][0]["tids"],
            Json({std::min(transfer, audit), std::max(transfer, audit)}));
  EXPECT_TRUE(HasFrame(Find(dump["threads"], "tid", audit), "audit"));
  EXPECT_EQ(Find(dump["threads"], "tid", stuck["waiter"])["holder_tid"], transfer);
  const std::string text = OutputOf(daemon_.Profctl(moment));
  EXPECT_TRUE(text.starts_with("DEADLOCK of 2 threads\n")) << text;
  EXPECT_TRUE(Mentions(
      text, fmt::format("{} (audit) waits for thread {} (transfer): lock", audit, transfer)));
}

TEST_F(Holders, AParentThatDoesNotReadItsChildIsInADeadlock) {
  const Player pair("wait_peers", {"unread_child"});
  Json dump;
  ASSERT_TRUE(Eventually([&] {
    dump = Ask(Argv{"threads"} + pair.Filter());
    return !dump["deadlocks"].empty();
  })) << dump.dump(1);
  EXPECT_EQ(dump["deadlocks"][0]["tids"].size(), 2);
  // The filter has only the parent.
  const Json child = Find(dump["threads"], "tid", pair["holder"]);
  EXPECT_EQ(child["only_holder"], true);
  EXPECT_TRUE(HasFrame(child, "write_the_log"));
}

TEST_F(Holders, AnOwnerInAPidNamespaceGetsItsIdOnTheHost) {
  const std::string name = fmt::format("ns{}", getpid());
  const Player inside(Argv{"unshare", "--pid", "--fork", "--kill-child",
                           desk_.Copy(WorkloadPath("wait_locks"), name), "deadlock", "0"});
  ASSERT_LT(inside["audit"], 10);
  Json dump;
  ASSERT_TRUE(Eventually([&] {
    dump = Ask({"threads", "--comm", name});
    return !dump["deadlocks"].empty();
  })) << dump.dump(1);
  const Json audit = Find(dump["threads"], "name", "audit");
  EXPECT_GT(audit["tid"], inside.pid());
  EXPECT_EQ(audit["holder_tid"], Find(dump["threads"], "name", "transfer")["tid"]);
}

TEST_F(Holders, ASharedMutexInAContainerMayBeANeighbours) {
  // Each is the first process of its namespace, so the owner's ID is the waiter's own too.
  const Argv contained = {
      "unshare", "--pid",        "--fork", "--kill-child", WorkloadPath("wait_locks"),
      "mapped",  desk_ / "mutex"};
  const Player holder(contained);
  const Player waiter(contained);
  const int tid = std::stoi(OutputOf({"pgrep", "-P", std::to_string(waiter.pid())}));
  const Json thread = AwaitIn(tid, "take_the_lock");
  EXPECT_EQ(thread["reason"], "lock");
  EXPECT_FALSE(thread.contains("holder_tid"));
}

TEST_F(Holders, AWaitThatWasStoppedAndContinuedKeepsItsReason) {
  for (const auto& [program, arguments, reason] :
       {std::tuple<const char*, Argv, std::string>{"wait_locks", {"mutex", "timed"}, "lock"},
        {"wait_peers", {"slow_peer", "stuck"}, "network"},
        {"wait_peers", {"nap"}, "sleep"}}) {
    Player player(program, arguments);
    const auto await = [&](const std::string& wanted) {
      return Await(player["waiter"], [&](const Json& seen) { return seen["reason"] == wanted; });
    };
    const Json holder = await(reason)["holder_tid"];
    player.Signal(SIGSTOP);
    await("stopped");
    player.Signal(SIGCONT);
    Json thread = await(reason);
    const std::string call = OutputOf({"cat", fmt::format("/proc/{}/syscall", player["waiter"])});
    EXPECT_EQ(std::stoi(call), SYS_restart_syscall);
    EXPECT_EQ(thread["holder_tid"], holder);
  }
}

TEST_F(Holders, AThreadThatWasStuckBeforeProfdStartedIsFound) {
  daemon_.Stop(SIGTERM);
  const Player stuck("wait_locks", {"mutex", "plain"});
  const Player pool("wait_pool", {"waiters", "1"});
  daemon_.Start();
  const Json waiter = AwaitIn(stuck["waiter"], "take_the_lock");
  EXPECT_EQ(waiter["holder_tid"], stuck["holder"]);
  EXPECT_EQ(waiter["idle"], false);
  EXPECT_EQ(AwaitIn(stuck["holder"], "main")["idle"], false);
  EXPECT_EQ(AwaitIn(pool.pid(), "main")["idle"], true);
}

}  // namespace
}  // namespace profd::test
