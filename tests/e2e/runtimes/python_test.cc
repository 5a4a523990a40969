#include "e2e/runtimes/fixture.h"

namespace profd::test {
namespace {

class Python : public Runtimes, public testing::WithParamInterface<std::string> {
 protected:
  // "shared" embeds Debian's library, and has its own copies of the types that profd checks.
  Argv Command(const std::string& scene) {
    if (GetParam() != "shared") return Argv{GetParam()} + PythonGraph(scene);
    const std::string source = desk_.Write("embed.c", R"(
        extern char PyUnicode_Type[408], PyBytes_Type[408], PyCode_Type[408];
        int Py_BytesMain(int, char**);
        int main(int count, char** words) {
          return Py_BytesMain(count, words) + PyUnicode_Type[0] + PyBytes_Type[0] + PyCode_Type[0];
        })");
    OutputOf({"sh", "-c", R"(cc -no-pie -fno-pie -o "$0" "$1" $(pkg-config --libs python3-embed))",
              desk_ / "embed", source});
    return Argv{"env", "PYTHONHOME=/usr", desk_ / "embed"} + PythonGraph(scene);
  }

  static std::string Frame(const std::string& name) {
    return "py::" + name + ":" + PythonGraph("")[0];
  }
};

TEST_P(Python, HasItsCallGraphWhileCodeIsMadeAndFreed) {
  const Player program(Command("busy"));
  const Argv filter = program.Filter() + Argv{"--pid", std::to_string(program["forked"])};
  AwaitFrame(filter, "do_gen\\d+");
  const Argv selection = Next(4 * kSecond) + filter;
  ExpectCallGraph(Folded(selection), {{"plain", "plain method leaf"},
                                      {"forked", "plain method leaf"},
                                      {"generator", "generator yield leaf"},
                                      {"asyncio", "asyncio task await leaf"},
                                      {"c", "c native callback leaf"},
                                      {"c", "c native native_leaf"},
                                      {"deep", Repeated("deep ", 41) + "leaf"},
                                      {"gen", "churn gen leaf"}});
  const Json line = HottestLine(selection, "do_leaf");
  EXPECT_EQ(line["file"], PythonGraph("")[0]);
  EXPECT_EQ(line["line"], LineOf("graph.py", "The hot line"));
  EXPECT_EQ(AwaitIn(program["sleep"], Frame("do_sleep"))["reason"], "sleep");
}

TEST_P(Python, ShowsWhoHoldsTheGil) {
  const Player program(Command("gil"));
  const int holder = program["holder"];
  const Json waiter = Await(program["waiter"], [&](const Json& thread) {
    return thread.value("holder_tid", 0) == holder && HasFrame(thread, Frame("do_want"));
  });
  EXPECT_EQ(waiter["reason"], "lock");
  EXPECT_TRUE(HasFrame(waiter, "[GIL]"));
  AwaitIn(holder, Frame("do_hold"));
}

TEST_P(Python, TakesNoNameFromAStalePointer) {
  const Player program(Command("stale"));
  ASSERT_TRUE(Eventually([&] { return program.All("stale").size() == 3; }));
  AwaitFrame(program.Filter(), "do_leaf");
  int unknown = 0;
  for (const auto& [frames, count] : Folded(Next(kSecond) + program.Filter())) {
    unknown += count * static_cast<int>(std::ranges::count(frames, "py::[unknown]"));
  }
  EXPECT_GT(unknown, 50);
}

std::string NameOf(const testing::TestParamInfo<std::string>& info) {
  return std::regex_replace(info.param, std::regex("\\W"), "_");
}

INSTANTIATE_TEST_SUITE_P(Debian, Python, testing::Values("/usr/bin/python3", "shared"), NameOf);
INSTANTIATE_TEST_SUITE_P(FullPython, Python,
                         testing::Values("conda-python3.9", "conda-python3.10", "conda-python3.11",
                                         "conda-python3.12", "conda-python3.13",
                                         "conda-python3.14"),
                         NameOf);

class Unread : public Runtimes {
 protected:
  void ExpectOnlyNativeFrames(const Player& program, const std::string& reason) {
    const std::string query =
        fmt::format(".runtimes[].unread[] | select(.pid == {}) | .reason", program.pid());
    EXPECT_TRUE(Eventually([&] { return daemon_.StatusText(query) == reason; }))
        << daemon_.StatusText(".runtimes");
    EXPECT_TRUE(Mentions(daemon_.Ctl({"status"}).out, reason));
    const Stacks stacks = Folded(Next(kSecond) + program.Filter());
    EXPECT_FALSE(stacks.empty());
    for (const auto& [frames, count] : stacks) {
      for (const std::string& frame : frames) EXPECT_FALSE(frame.starts_with("py::"));
    }
  }
};

TEST_F(Unread, IsAVersionThatIsTooNew) {
  const std::string source = desk_.Write("future.c", R"(
      #include <unistd.h>
      const unsigned long Py_Version = 0x036300f0;
      char _PyRuntime[4096], PyCode_Type[8], PyUnicode_Type[8], PyBytes_Type[8];
      void _PyEval_EvalFrameDefault(void) { for (;;) {} }
      int main(void) { write(1, "ready\n", 6); _PyEval_EvalFrameDefault(); })");
  OutputOf({"cc", "-rdynamic", "-o", desk_ / "future", source});
  ExpectOnlyNativeFrames(Player(Argv{desk_ / "future"}),
                         "it runs CPython 3.99, and profd reads 3.9 to 3.14");
}

using FullPythonUnread = Unread;
TEST_F(FullPythonUnread, IsAVersionThatIsTooOld) {
  ExpectOnlyNativeFrames(Player(Argv{"conda-python3.8"} + PythonGraph("simple")),
                         "it runs CPython 3.8 or older, and profd reads 3.9 to 3.14");
}

}  // namespace
}  // namespace profd::test
