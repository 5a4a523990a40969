// --capture, -i and --baseline-input, on a real recording.
#include <fmt/core.h>
#include <sys/stat.h>

#include <csignal>

#include "e2e/client/desk.h"

namespace profd::test {
namespace {

class Sources : public testing::Test {
 protected:
  Child Start(const std::string& workload) {
    return Child({daemon_.dir().Copy(WorkloadPath(workload), prefix_ + workload), "1000000"});
  }

  // Saves a bundle of a second in which the workload runs.
  std::string Record(const std::string& workload) { return Record(workload, Start(workload)); }
  std::string Record(const std::string& workload, const Child& load) {
    const Argv own = {"--comm", prefix_ + "*", "--pid", std::to_string(load.pid())};
    EXPECT_TRUE(Eventually([&] {
      const Outcome top = daemon_.Ctl(Argv{"top", "--json"} + own);
      return top.status == 0 && Jq(top.out, ".top.rows | length > 0") == "true";
    }));
    const Argv keep = {"snapshot", "--keep", "--last", "1ms", "--after", "1s", "--label", "team=a"};
    capture_ = Trim(OutputOf(daemon_.Profctl(keep + own)));
    std::string path = desk_ / (workload + ".tar.zst");
    OutputOf(daemon_.Profctl({"get", capture_, "-o", path}));
    return path;
  }

  // profctl with no daemon to ask.
  Argv Alone(const Argv& words) const {
    return Argv{"env", "HOME=" + desk_.path(), "PROFD_SOCKET=/nonexistent",
                BuildPath("bin/profctl")} +
           words;
  }
  Outcome RunAlone(const Argv& words) const { return RunCommand(Alone(words), desk_.path()); }

  const std::string prefix_ = std::to_string(getpid()) + "_";  // Other tests run spin_a too.
  Daemon daemon_;
  Desk desk_;
  std::string capture_;
};

TEST_F(Sources, ABundleNeedsNoDaemonAndNoRoot) {
  const std::string bundle = Record("spin_a");
  const std::string rows =
      Jq(daemon_.Ctl({"top", "--json", "--capture", capture_}).out, ".top.rows");
  daemon_.Stop(SIGTERM);
  ASSERT_EQ(chmod(bundle.c_str(), 0644), 0);
  const std::string program = desk_.Copy(BuildPath("bin/profctl"), "profctl");
  const std::string top = OutputOf({"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                                    program, "top", "--json", "-i", bundle});
  EXPECT_EQ(Jq(top, ".top.rows"), rows);
  EXPECT_EQ(Jq(top, ".top.rows[0].process"), prefix_ + "spin_a");
}

TEST_F(Sources, ABundleMayComeThroughAPipe) {
  const std::string bundle = Record("spin_a");
  const std::string piped = OutputOf(
      {"sh", "-c", fmt::format("cat {} | {}", bundle, ShellLine(Alone({"top", "-i", "-"})))});
  EXPECT_EQ(piped, RunAlone({"top", "-i", bundle}).out);
  EXPECT_TRUE(Mentions(piped, "spin_a"));
}

TEST_F(Sources, PerfNamesTheSnapshotOfABundle) {
  const std::string bundle = Record("spin_a");
  const std::string hottest =
      Jq(RunAlone({"top", "--json", "-i", bundle}).out, ".top.rows[0].name");
  daemon_.Stop(SIGTERM);
  const Outcome saved = RunAlone({"snapshot", "-i", bundle, "--last", "500ms", "--json"});
  ASSERT_TRUE(Ends(saved, 0, "Wrote perf.data"));
  EXPECT_EQ(Jq(saved.out, ".labels.team"), "a");
  EXPECT_TRUE(Mentions(
      OutputOf({"env", "HOME=" + desk_.path(), "perf", "script", "-F", "ip,sym"}, desk_.path()),
      hottest));
}

TEST_F(Sources, DiffComparesAnySourceWithABundle) {
  const std::string release = Record("spin_a");
  const Child still_running = Start("spin_b");  // For the daemon's last second.
  const std::string canary = Record("spin_b", still_running);
  for (const Argv& source :
       {Argv{"-i", canary}, {"--capture", capture_}, {"--comm", prefix_ + "*", "--last", "1s"}}) {
    const Outcome diff = daemon_.Ctl(Argv{"diff", "--json", "--baseline-input", release} + source);
    ASSERT_TRUE(Ends(diff, 0, "were kept with different filters")) << source[0];
    EXPECT_EQ(Jq(diff.out, R"(.diff.changes | map([.process, .delta > 0]) | unique)"),
              fmt::format(R"([["{0}spin_a",false],["{0}spin_b",true]])", prefix_))
        << source[0];
  }
}

TEST_F(Sources, DiffOfAWholeBundleSaysWhatWouldWork) {
  const std::string bundle = Record("spin_a");
  EXPECT_TRUE(Ends(RunAlone({"diff", "-i", bundle}), 1, "--last 500ms"));
  EXPECT_TRUE(Ends(RunAlone({"diff", "-i", bundle, "--last", "500ms"}), 0, "Baseline"));
}

TEST_F(Sources, DeclareThePartOfAWindowThatWasNotKept) {
  const std::string bundle = Record("spin_a");
  for (const Argv& source : {Argv{"-i", bundle}, {"--capture", capture_}}) {
    for (const Argv& command : {Argv{"top"}, {"snapshot", "-o", "x.folded"}}) {
      const Outcome longer =
          daemon_.Ctl(command + source + Argv{"--last", "1m", "--strict", "--json"});
      EXPECT_TRUE(Ends(longer, 4, "outside what was kept"));
      EXPECT_EQ(Jq(longer.out, ".coverage.holes[0].cause"), "HOLE_CAUSE_NOT_KEPT");
      EXPECT_TRUE(Ends(daemon_.Ctl(command + source + Argv{"--around", "2h ago"}), 1, "it holds"));
    }
  }
}

TEST_F(Sources, SayWhichFilterTheyWereKeptWith) {
  const std::string bundle = Record("spin_a");
  for (const Argv& top : {Argv{"top", "-i", bundle}, {"top", "--capture", capture_}}) {
    EXPECT_TRUE(Ends(daemon_.Ctl(top), 0, "--comm " + prefix_ + "* was kept"));
    EXPECT_TRUE(
        Ends(daemon_.Ctl(top + Argv{"--unit", "api"}), 0, "no other samples were searched"));
  }
}

TEST_F(Sources, DiffTellsACapturesOwnFilterFromTheOneThatIsAskedFor) {
  const std::string bundle = Record("spin_a");
  const Argv diff = {"diff", "--json", "--baseline-input", bundle, "--user", "root"};
  const Outcome of_capture = daemon_.Ctl(diff + Argv{"--capture", capture_});
  ASSERT_TRUE(Ends(of_capture, 0, ""));
  EXPECT_FALSE(Mentions(of_capture.err, "different filters"));
  EXPECT_EQ(Jq(of_capture.out, ".kept_with"),
            Jq(RunAlone(diff + Argv{"-i", bundle}).out, ".kept_with"));
}

TEST_F(Sources, SuggestOnlyNamesThatWereKept) {
  const Child other({daemon_.dir().Copy(WorkloadPath("spin_b"), prefix_ + "other"), "1000000"});
  const std::string bundle = Record("spin_a");
  for (const Argv& top : {Argv{"top", "-i", bundle}, {"top", "--capture", capture_}}) {
    const Outcome typo = daemon_.Ctl(top + Argv{"--comm", prefix_ + "othe"});
    EXPECT_TRUE(Ends(typo, 0, prefix_ + "spin_a")) << top[1];
    EXPECT_FALSE(Mentions(typo.err, prefix_ + "other")) << top[1];
  }
}

TEST_F(Sources, NoFileHasTheNamesThatAreSuggestedForAnEmptyFilter) {
  Record("spin_a");
  const std::pair<std::string, std::string> readers[] = {
      {"x.tar.zst", "zstdcat"}, {"x.pb.gz", "zcat"}, {"x.html", "cat"}, {"x.data", "cat"}};
  for (const auto& [name, reader] : readers) {
    const std::string file = desk_ / name;
    const Outcome saved = daemon_.Ctl({"snapshot", "--comm", prefix_ + "spin", "-o", file});
    EXPECT_TRUE(Ends(saved, 0, prefix_ + "spin_a")) << name;
    EXPECT_FALSE(Mentions(OutputOf({reader, file}), prefix_ + "spin_a")) << name;
  }
}

TEST_F(Sources, ABundleOfANarrowedSourceDeclaresBothFilters) {
  const std::string wide = Record("spin_a");
  ASSERT_TRUE(Ends(
      RunAlone({"snapshot", "-i", wide, "--comm", prefix_ + "spin_a", "-o", "a.tar.zst"}), 0, ""));
  EXPECT_TRUE(
      Ends(RunAlone({"top", "-i", "a.tar.zst"}), 0, "within --comm " + prefix_ + "* was kept"));
  EXPECT_EQ(Jq(OutputOf({"tar", "-xOf", "a.tar.zst", "manifest.json"}, desk_.path()),
               ".filter.within[0].comms[0]"),
            prefix_ + "*");
}

TEST_F(Sources, RefuseAFilterThatTheyWereKeptWithout) {
  const std::string bundle = Record("spin_a");
  EXPECT_TRUE(Ends(RunAlone({"top", "-i", bundle, "--comm", "sshd"}), 2, "bundle was kept with"));
  EXPECT_TRUE(Ends(daemon_.Ctl({"top", "--capture", capture_, "--comm", "sshd"}), 2,
                   "capture was kept with"));
}

TEST_F(Sources, RefuseOptionsThatCannotApply) {
  const std::string bundle = Record("spin_a");
  const std::pair<Argv, std::string> cases[] = {
      {{"top", bundle}, "with -i"},
      {{"top", "-i", ""}, "is empty"},
      {{"top", "--capture", " "}, "is empty"},
      {{"top", "-i", bundle, "--capture", capture_}, "cannot go with -i"},
      {{"top", "-i", bundle, "--host", "127.0.0.1:1"}, "cannot go with -i"},
      {{"top", "-i", bundle, "--boot", "-1"}, "is for the live recording"},
      {{"top", "--capture", capture_, "--after", "1s"}, "is for the live recording"},
      {{"snapshot", "-i", bundle, "--keep"}, "is for the live recording"},
      {{"snapshot", "-i", bundle, "-o", "./spin_a.tar.zst"}, "would replace the bundle"},
      {{"diff", "-i", "-", "--baseline-input", "-"}, "only one"}};
  for (const auto& [words, message] : cases) EXPECT_TRUE(Ends(RunAlone(words), 2, message));
  EXPECT_TRUE(Ends(RunAlone({"top", "-i", "absent.tar.zst"}), 1, "absent.tar.zst"));
  EXPECT_TRUE(Ends(daemon_.Ctl({"top", "--capture", "1999"}), 1, "there is no capture"));
  EXPECT_EQ(desk_.Files(), Argv{"spin_a.tar.zst"});
}

}  // namespace
}  // namespace profd::test
