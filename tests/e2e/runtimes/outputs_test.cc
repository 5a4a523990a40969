// The frames of runtimes reach every output, and outlive their processes and the daemon.
#include <csignal>

#include "e2e/runtimes/fixture.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

void ExpectBoth(const std::string& text, const std::string& output) {
  Argv names = {"py::do_leaf", "Graph.do_leaf"};
  // The page's table lists functions by their own time.
  if (output != "page") names = names + Argv{"py::Shop.do_method", "Graph.do_inlined"};
  for (const std::string& name : names) {
    EXPECT_NE(text.find(name), text.npos) << name << " in " << output;
  }
  EXPECT_EQ(text.find(kSecret), text.npos) << output;
}

TEST_F(Runtimes, ThatAreOlderThanProfdAndInAContainerAreInEveryOutput) {
  daemon_.Stop(SIGTERM);
  Argv window;
  {
    const Argv container = {"unshare", "--mount",      "--pid",
                            "--fork",  "--kill-child", "--mount-proc"};
    const Player python(container + Argv{"/usr/bin/python3"} + PythonGraph("simple"));
    const Player java(container + Argv{"java"} + JavaGraph(desk_, "simple"));
    daemon_.Start({"sampling.frequency=199"});
    for (const Player* program : {&python, &java}) {
      const std::string child =
          Must(ReadFile(fmt::format("/proc/{0}/task/{0}/children", program->pid())));
      window = window + Argv{"--pid", std::string(Trim(child))};
    }
    AwaitFrame(window, "py::do_leaf");
    AwaitFrame(window, "Graph.do_leaf");
    window = window + Next(kSecond);
  }
  const std::string id = Ask(Argv{"snapshot", "--keep"} + window)["capture"]["id"];
  daemon_.Stop(SIGTERM);
  daemon_.Start();

  ExpectBoth(Must(ReadFile(daemon_.Snapshot(window, "s.folded"))), "folded");
  ExpectBoth(OutputOf({"go", "tool", "pprof", "-raw", daemon_.Snapshot(window, "s.pb.gz")}),
             "pprof");
  ExpectBoth(OutputOf(Perf(daemon_.Snapshot(window),
                           {"report", "--stdio", "-i", daemon_.dir() / "snapshot.data"})),
             "perf report");
  ExpectBoth(OutputOf({"node", SourcePath("tests/e2e/page/saved_checks.mjs"), "describe",
                       daemon_.Snapshot(window, "s.html")}),
             "page");
  ExpectBoth(daemon_.Ctl(Argv{"top", "--by", "stack"} + window).out, "top");

  const std::string bundle = desk_ / "b.tar.zst";
  OutputOf(daemon_.Profctl({"get", id, "-o", bundle}));
  daemon_.Stop(SIGTERM);
  ExpectBoth(OutputOf(daemon_.Profctl({"top", "-i", bundle, "--by", "stack"})), "the bundle");
  OutputOf({"tar", "-xf", bundle, "-C", desk_.path()});
  ExpectBoth(OutputOf(Perf(desk_ / "perf.data", {"report", "--stdio", "-i", desk_ / "perf.data"})),
             "its perf.data");
}

TEST_F(Runtimes, AreLeftAloneOnceTheyAreTurnedOff) {
  const Player program(Argv{"/usr/bin/python3"} + PythonGraph("simple"));
  AwaitFrame(program.Filter(), "py::do_leaf");
  daemon_.dir().Write("profd.toml", "sampling.runtimes = [\"java\"]\n");
  daemon_.process().Signal(SIGHUP);
  ASSERT_TRUE(
      Eventually([&] { return daemon_.StatusText("[.runtimes[].name] | join(\",\")") == "java"; }));
  const std::string text =
      Must(ReadFile(daemon_.Snapshot(Next(kSecond) + program.Filter(), "s.folded")));
  EXPECT_TRUE(Mentions(text, "_PyEval_EvalFrameDefault"));
  EXPECT_EQ(text.find("py::"), text.npos);
}

}  // namespace
}  // namespace profd::test
