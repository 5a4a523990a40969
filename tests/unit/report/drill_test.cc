// Top by thread, parent, user and stack, the neighbours of a function, and execs.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>
#include "lib/query/exec_tally.h"
#include "lib/query/profile_merger.h"
#include "lib/query/summaries.h"
#include "lib/query/summary_merger.h"
#include "support/complaint.h"
#include "support/scene.h"

namespace profd::test {
namespace {

constexpr Nanos kSceneLength = 10 * kSecond;

v1::TopOptions By(v1::Grouping by) {
  v1::TopOptions options;
  options.set_by(by);
  return options;
}

v1::TopOptions CallersOf(const std::string& function) {
  v1::TopOptions options;
  options.set_callers(function);
  options.set_sort_by_total(true);
  return options;
}

v1::TopOptions CalleesOf(const std::string& function) {
  v1::TopOptions options = CallersOf("");
  options.set_callees(function);
  return options;
}

// A line for each row, with the fields that `pattern` names.
std::string Show(const google::protobuf::RepeatedPtrField<v1::TopRow>& rows, std::string pattern) {
  using fmt::arg;
  pattern += "\n";
  std::string text;
  for (const v1::TopRow& row : rows) {
    text += fmt::format(
        fmt::runtime(pattern), arg("name", row.name()), arg("process", row.process()),
        arg("script", row.script()), arg("user", row.user()), arg("pid", row.pid()),
        arg("tid", row.tid()), arg("processes", row.processes()), arg("threads", row.threads()),
        arg("self", row.self().samples()), arg("total", row.total().samples()),
        arg("execs", row.execs()), arg("frames", fmt::format("{}", fmt::join(row.frames(), ";"))));
  }
  return text;
}

class Drill : public testing::Test {
 protected:
  void Play(Load load, int samples) {
    load.to = kSceneLength;
    scene_.PlayExactly(load, samples);
  }

  Window Sealed() {
    if (!std::exchange(sealed_, true)) scene_.Seal(kSceneLength);
    return scene_.Whole();
  }

  v1::SummarizeResponse Ask(const v1::TopOptions& options, const Filter& filter = {}) {
    const Window window = Sealed();
    return Must(SummarizeTop({window, scene_.symbolizer(), filter}, options));
  }

  std::string Rows(const v1::TopOptions& options, const std::string& pattern) {
    return Show(Ask(options).top().rows(), pattern);
  }

  // Of two hosts that recorded the same.
  v1::Top Merged(const v1::TopOptions& options) {
    const v1::Top top = Ask(options).top();
    return MergeTops({{"a", top}, {"b", top}}, options);
  }

  Scene scene_;
  bool sealed_ = false;
};

// Two Python services, of which one has a pool of threads.
class Services : public Drill {
 protected:
  Services() {
    Load api{.comm = "python3", .stack = "main;serve", .pid = 10, .parent_pid = 1};
    api.details = {33, "www", "api.py", "systemd"};
    Play(api, 600);
    api.thread = "pool";
    api.stack = "start;serve";
    for (api.tid = 11; api.tid < 15; ++api.tid) Play(api, 5);
    Load mail{.comm = "python3", .stack = "main;serve", .pid = 20, .parent_pid = 1};
    mail.details = {1000, "", "mail.py", "systemd"};
    Play(mail, 380);
  }
};

TEST_F(Services, AreProcessesWithTheirScriptsAndUsers) {
  EXPECT_EQ(Rows(By(v1::GROUPING_PROCESS), "{name} {script} {user} {pid} {self}"),
            "python3 api.py www 10 620\npython3 mail.py 1000 20 380\n");
}

TEST_F(Services, BothMatchTheInterpretersName) {
  EXPECT_EQ(Ask(By(v1::GROUPING_PROCESS), {.comms = {"python3"}}).top().rows_size(), 2);
}

TEST_F(Services, ShareARowOfSmallThreads) {
  EXPECT_EQ(Rows(By(v1::GROUPING_THREAD), "{name} {script} {pid} {tid} {threads} {self}"),
            "python3 api.py 10 10 1 600\npython3 mail.py 20 20 1 380\npool api.py 10 0 4 20\n");
}

TEST_F(Services, AreToldByUser) {
  EXPECT_EQ(Rows(By(v1::GROUPING_USER), "{name} {process} {script} {self}"),
            "www python3 api.py 620\n1000 python3 mail.py 380\n");
}

TEST_F(Services, HaveAParentThatWasNeverSampled) {
  EXPECT_EQ(Rows(By(v1::GROUPING_PARENT), "{name} {pid} {process} {self}"),
            "systemd 1 python3 1000\n");
}

TEST_F(Services, HaveTheirOwnStacks) {
  v1::TopOptions options = By(v1::GROUPING_STACK);
  EXPECT_EQ(
      Rows(options, "{script} {frames} {name} {self}"),
      "api.py main;serve serve 600\nmail.py main;serve serve 380\napi.py start;serve serve 20\n");
  options.set_limit(1);
  EXPECT_EQ(Ask(options).top().rows_omitted(), 2);
}

TEST_F(Services, AreNamedBesideTheFunctionsThatTheyRanMost) {
  EXPECT_TRUE(Rows({}, "{name} {process} {script}").starts_with("serve python3 api.py\n"));
}

TEST_F(Services, StayApartOverManyHosts) {
  EXPECT_EQ(
      Show(Merged(By(v1::GROUPING_PROCESS)).rows(), "{script} {user} {pid} {processes} {self}"),
      "api.py www 0 2 1240\nmail.py 1000 0 2 760\n");
  EXPECT_EQ(Show(Merged(By(v1::GROUPING_THREAD)).rows(), "{name} {script} {tid} {threads}"),
            "python3 api.py 0 2\npython3 mail.py 0 2\npool api.py 0 8\n");
  EXPECT_EQ(Show(Merged(By(v1::GROUPING_STACK)).rows(), "{script} {frames} {self}"),
            "api.py main;serve 1200\nmail.py main;serve 760\napi.py start;serve 40\n");
}

TEST_F(Services, StayApartInAMergedProfile) {
  const Window window = Sealed();
  ProfileMerger merger;
  Must(merger.Add("a", Must(SummarizeProfile({window, scene_.symbolizer()}, {}, {}))));
  std::set<std::string> names;
  for (const Profile::Task& task : merger.Finish().tasks)
    names.insert(task.script + " " + task.user);
  EXPECT_EQ(names, (std::set<std::string>{"api.py www", "mail.py 1000"}));
}

TEST_F(Drill, KeepsAProcessThatChangedItsUserInOneRow) {
  Play({.details = {0, "root"}}, 10);
  Play({.details = {33, "www"}}, 10);
  EXPECT_EQ(Rows(By(v1::GROUPING_PROCESS), "{name} [{user}] {self}"), "app [] 20\n");
}

TEST_F(Drill, SaysWhatAnOlderRecordingDoesNotKnow) {
  Play({.parent_pid = 7}, 10);
  EXPECT_EQ(Rows(By(v1::GROUPING_USER), "{name} {self}"), "[unknown] 10\n");
  EXPECT_EQ(Rows(By(v1::GROUPING_PARENT), "{name} {pid}"), "[unknown] 7\n");
}

v1::Diff DiffOfScripts(const ProcessDetails& before, const ProcessDetails& after) {
  Scene scene;
  scene.PlayExactly({.comm = "python3", .to = kSceneLength, .details = before}, 1000);
  scene.PlayExactly(
      {.comm = "python3", .from = kSceneLength, .to = 2 * kSceneLength, .details = after}, 1000);
  scene.Seal(2 * kSceneLength);
  const Window baseline = scene.Between(0, kSceneLength);
  const Window window = scene.Between(kSceneLength, 2 * kSceneLength);
  return Must(SummarizeDiff({baseline, scene.symbolizer()}, {window, scene.symbolizer()}, {}))
      .diff();
}

TEST(DiffOfServices, SeesLoadMoveFromOneScriptToAnother) {
  const v1::Diff diff = DiffOfScripts({0, "root", "api.py"}, {0, "root", "mail.py"});
  ASSERT_EQ(diff.changes_size(), 2);
  EXPECT_EQ(diff.changes(0).process() + " " + diff.changes(0).script(), "python3 mail.py");
  EXPECT_EQ(diff.changes(1).script(), "api.py");
  const v1::Diff back = DiffOfScripts({0, "root", "mail.py"}, {0, "root", "api.py"});
  EXPECT_EQ(MergeDiffs({{"a", diff}, {"b", back}}, 0).changes_size(), 4);
}

TEST(DiffOfServices, TakesAnUpgradeOfProfdForNoChange) {
  EXPECT_EQ(DiffOfScripts({}, {0, "root", "api.py"}).changes_size(), 0);
}

class Neighbours : public Drill {
 protected:
  Neighbours() {
    Play({.stack = "main;load;walk;walk;walk"}, 1);
    Play({.stack = "main;load;walk;walk;hash"}, 2);
    Play({.stack = "main;save;walk;visit;walk;visit;copy"}, 4);
    Play({.stack = "main;save;walk;visit;walk"}, 8);
    Play({.stack = "walk"}, 16);
    Play({.stack = "main;hash"}, 32);
  }

  const std::string sums_ = "{name} {self} {total}";
};

TEST_F(Neighbours, AsCallersCountASampleOnceEach) {
  EXPECT_EQ(Rows(CallersOf("walk"), sums_), "[no caller] 16 16\nvisit 8 12\nsave 0 12\nload 1 3\n");
  EXPECT_EQ(Show(Ask(CallersOf("walk")).top().matched(), sums_), "walk 25 31\n");
  EXPECT_EQ(Ask(CallersOf("walk")).warnings_size(), 0);
}

TEST_F(Neighbours, AsCalleesHaveOnlyTheTimeOfThoseCalls) {
  EXPECT_EQ(Rows(CalleesOf("walk"), sums_), "visit 0 12\nhash 2 2\n");
}

TEST_F(Neighbours, OfSeveralFunctionsAreThoseOfAllTogether) {
  const v1::SummarizeResponse answer = Ask(CalleesOf("*a*"));
  EXPECT_EQ(Show(answer.top().rows(), sums_), "visit 0 12\n");
  EXPECT_EQ(answer.top().matched_size(), 5);
  EXPECT_TRUE(
      Mentions(answer.warnings().at(0), "matches 5 functions, which count as one: main (app)"));
}

TEST_F(Neighbours, OfNoFunctionComeWithTheNearestNames) {
  const v1::SummarizeResponse answer = Ask(CallersOf("wlak"));
  EXPECT_EQ(answer.top().rows_size(), 0);
  EXPECT_TRUE(Mentions(answer.warnings().at(0),
                       "\"wlak\" matches no function; the nearest in the window: walk"));
}

TEST_F(Neighbours, AddUpOverManyHosts) {
  const v1::Top top = Merged(CallersOf("hash"));
  EXPECT_EQ(Show(top.rows(), sums_), "main 64 64\nwalk 4 4\n");
  EXPECT_EQ(Show(top.matched(), sums_), "hash 68 68\n");
}

TEST_F(Neighbours, NeedAFunctionAndNoOtherGrouping) {
  v1::SummarizeRequest request;
  *request.mutable_top() = CallersOf("");
  EXPECT_TRUE(Complains(CheckSummaryOptions(request), "top.callers must name a function"));
  *request.mutable_top() = CalleesOf("walk");
  request.mutable_top()->set_by(v1::GROUPING_USER);
  EXPECT_TRUE(Complains(CheckSummaryOptions(request), "cannot go with GROUPING_USER"));
}

// A script that runs short programs, directly and from subshells. Few of them are sampled.
class Storm : public Drill {
 protected:
  Storm() {
    Load shell{.comm = "bash", .from = kSecond, .pid = 50, .details = {0, "root", "poll.sh"}};
    scene_.PlayExecs(shell, "grep", 3000);
    scene_.PlayExecs(shell, "date", 1000);
    for (shell.pid = 1000; shell.pid < 1200; ++shell.pid) scene_.PlayExecs(shell, "cut", 2);
    scene_.PlayExecs({.comm = "cron", .from = 2 * kSecond, .pid = 60, .cgroup = "/cron"}, "sh",
                     600);
    Play({.comm = "grep",
          .pid = 70,
          .parent_pid = 50,
          .details = {0, "root", "", "bash", "poll.sh"}},
         9);
  }

  uint64_t Execs(const Filter& filter) { return Ask({}, filter).top().execs(); }
};

TEST_F(Storm, ShowsByParent) {
  EXPECT_EQ(
      Rows(By(v1::GROUPING_PARENT), "{name} {script} {pid} {processes} {process} {execs} {self}"),
      "bash poll.sh 50 1 grep 4000 9\ncron  60 1 sh 600 0\nbash poll.sh 0 200 cut 400 0\n");
}

TEST_F(Storm, ShowsItsSizeAndSourceInAnyTop) {
  const v1::Top top = Ask({}).top();
  EXPECT_EQ(top.execs(), 5000);
  ASSERT_EQ(top.exec_sources_size(), 3);
  EXPECT_EQ(top.exec_sources(0).ShortDebugString(),
            R"(name: "bash" pid: 50 script: "poll.sh" execs: 4000 program: "grep")");
}

TEST_F(Storm, AddsUpOverManyHosts) {
  const v1::Top top = Merged(By(v1::GROUPING_PARENT));
  EXPECT_EQ(top.execs(), 10'000);
  EXPECT_EQ(top.exec_sources(0).ShortDebugString(),
            R"(name: "bash" script: "poll.sh" execs: 8800 program: "grep")");
  EXPECT_EQ(Show(top.rows(), "{name} {execs}"), "bash 8800\ncron 1200\n");
}

TEST_F(Storm, PassesAFilterByItsParentOrItsProgram) {
  EXPECT_EQ(Execs({.pids = {50}}), 4000);
  EXPECT_EQ(Execs({.comms = {"bash"}}), 4400);
  EXPECT_EQ(Execs({.comms = {"gr*"}}), 3000);
  EXPECT_EQ(Execs({.cgroups = {"/cron"}}), 600);
  EXPECT_EQ(Execs({.users = {"root"}, .no_kernel = true}), 4400);
}

TEST_F(Storm, PassesNoFilterOfThreadsCpusOrFunctions) {
  for (const Filter& filter : {Filter{.tids = {50, 70}}, {.cpus = {0}}, {.functions = {"*"}}}) {
    const v1::SummarizeResponse answer = Ask(By(v1::GROUPING_PARENT), filter);
    EXPECT_EQ(answer.top().execs(), 0);
    EXPECT_TRUE(Mentions(answer.warnings().at(0), "execs are left out"));
  }
}

TEST(ExecTally, LabelsWhatTheRecorderJoined) {
  ExecTally tally;
  tally.Add({.count = 2}, {.processes = {{.key = {-1}}}, .threads = {{}}});
  const Profile::ExecSource source = tally.Finish().begin()->first;
  EXPECT_EQ(std::tie(source.parent, source.pid, source.program),
            std::tuple("[others]", 0, "[others]"));
}

TEST(ExecTally, KeepsTheTotalOfMoreParentsThanItCanHold) {
  constexpr int kParents = 3000;
  ExecTally tally;
  Dictionary dictionary{.processes = {{}}, .threads = {{}}};
  for (int32_t pid = 1; pid <= kParents; ++pid) {
    dictionary.processes[0] = {.key = {pid, 1},
                               .name = std::string(4096, 'x') + std::to_string(pid)};
    tally.Add({.program = "true", .count = 2}, dictionary);
  }
  const auto counts = tally.Finish();
  uint64_t total = 0;
  for (const auto& [source, count] : counts) total += count;
  EXPECT_EQ(total, 2 * kParents);
  EXPECT_LT(counts.size(), 2100);
}

}  // namespace
}  // namespace profd::test
