#include "e2e/runtimes/fixture.h"

namespace profd::test {
namespace {

class Java : public Runtimes, public testing::WithParamInterface<std::string> {
 protected:
  void ExpectGraph(const Argv& flags) {
    const Player program(Argv{GetParam()} + flags + JavaGraph(desk_, "busy"));
    AwaitFrame(program.Filter(), "do_gen\\d+");
    const Argv selection = Next(5 * kSecond) + program.Filter();
    ExpectCallGraph(Folded(selection), {{"plain", "plain inlined leaf"},
                                        {"deep", Repeated("deep ", 151) + "leaf"},
                                        {"jni", "jni native_call callback leaf"},
                                        {"jni", "jni native_call native_leaf"},
                                        {"shift", "shift leaf"},
                                        {"gen", "churn gen leaf"}});
    const Json line = HottestLine(selection, "do_leaf");
    EXPECT_EQ(line["name"], "Graph.do_leaf");
    EXPECT_EQ(line["file"], "Graph.java");
    EXPECT_EQ(line["line"], LineOf("Graph.java", "The hot line"));
    EXPECT_TRUE(HasFrame(AwaitIn(program["sleep"], "Graph.do_sleep"), "java.lang.Thread.run"));
  }
};

// The share of unloaded methods that are read in time depends on the host's load.
TEST_P(Java, HasItsCallGraphOnAQuietHostWhileCodeIsMadeAndFreed) { ExpectGraph({}); }
TEST_P(Java, HasItsCallGraphInTheInterpreter) { ExpectGraph({"-Xint"}); }
TEST_P(Java, HasItsCallGraphOnAQuietHostInASmallCodeCache) {
  ExpectGraph({"-XX:ReservedCodeCacheSize=3m"});
}

TEST_P(Java, ShowsWhoOwnsAMonitor) {
  const Player program(Argv{GetParam()} + JavaGraph(desk_, "monitor"));
  const int holder = program["holder"];
  const Json waiter = Await(program["waiter"], [&](const Json& thread) {
    return thread.value("holder_tid", 0) == holder && HasFrame(thread, "Graph.do_enter");
  });
  EXPECT_EQ(waiter["reason"], "lock");
  EXPECT_EQ(AwaitIn(program["parked"], "Graph.do_lock")["reason"], "lock");
}

std::string NameOfJava(const testing::TestParamInfo<std::string>& info) {
  return info.param.substr(info.param.find("java"));
}

INSTANTIATE_TEST_SUITE_P(Debian, Java, testing::Values("java"), NameOfJava);
INSTANTIATE_TEST_SUITE_P(FullJava, Java,
                         testing::Values("conda-java11", "conda-java17", "conda-java21",
                                         "conda-java25"),
                         NameOfJava);

}  // namespace
}  // namespace profd::test
