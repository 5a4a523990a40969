// The two scripts that open the README.
#include <filesystem>

#include "support/check.h"
#include "support/child.h"
#include "support/paths.h"

namespace profd::test {
namespace {

bool Has(const std::string& text, const std::string& part) { return text.find(part) != text.npos; }

TEST(Quickstart, ShowsTheHotFunctionsOfALoadThatHasExitedAndCleansUp) {
  const TempDir scratch;
  const TempDir kept;
  const std::string out =
      OutputOf({"env", "TMPDIR=" + scratch.path(), SourcePath("deploy/quickstart.sh"), "--bin",
                BuildPath("bin"), "--keep", kept.path()});
  const size_t by_perf = out.find("$ perf report");
  ASSERT_NE(by_perf, out.npos) << out;
  EXPECT_PRED2(Has, out.substr(0, by_perf), "regex_backtrack");
  EXPECT_PRED2(Has, out.substr(by_perf), "regex_backtrack");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
  EXPECT_TRUE(std::filesystem::exists(kept / "perf.data"));
  EXPECT_TRUE(std::filesystem::exists(kept / "profile.html"));
}

TEST(Quickstart, ShowsTheLogOfADaemonThatDoesNotStart) {
  const TempDir scratch;
  const TempDir bin;
  for (const char* name : {"profd", "profctl"}) {
    OutputOf({"chmod", "+x", bin.Write(name, "#!/bin/sh\necho the cause >&2\nexit 1\n")});
  }
  const Outcome outcome = RunCommand(
      {"env", "TMPDIR=" + scratch.path(), SourcePath("deploy/quickstart.sh"), "--bin", bin.path()});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_PRED2(Has, outcome.err, "profd: the cause");
  EXPECT_TRUE(std::filesystem::is_empty(scratch.path()));
}

TEST(TestScript, LeavesSlowSuitesToFullAndFailsWithItsTests) {
  const TempDir build;
  build.Write("CTestTestfile.cmake", R"(add_test(a.Suite.FullDisk true)
add_test(a.Suite.QuietOne true)
add_test(a.FullSuite.One false)
)");
  const Argv run = {
      "env", "-u", "CI", "PROFD_BUILD_DIR=" + build.path(), SourcePath("tests/run.sh"), "test"};
  const std::string out = OutputOf(run);
  EXPECT_PRED2(Has, out, "a.Suite.FullDisk");
  EXPECT_PRED2(Has, out, "a.Suite.QuietOne");
  const Outcome full = RunCommand(run + Argv{"--full"});
  EXPECT_EQ(full.status, 1);
  EXPECT_PRED2(Has, full.out, "a.FullSuite.One (Failed)");
}

}  // namespace
}  // namespace profd::test
