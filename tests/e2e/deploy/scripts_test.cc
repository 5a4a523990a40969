// The scripts that the README opens with.
#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/child.h"
#include "support/paths.h"

namespace profd::test {
namespace {

bool Has(const std::string& text, const std::string& part) { return text.find(part) != text.npos; }

TEST(Quickstart, QuietExplainsTheIncidentOfALoadThatHasExitedAndCleansUp) {
  const TempDir scratch;
  const TempDir kept;
  const std::string out =
      OutputOf({"env", "TMPDIR=" + scratch.path(), SourcePath("deploy/quickstart.sh"), "--bin",
                BuildPath("bin"), "--keep", kept.path()});
  const size_t by_perf = out.find("$ perf report");
  ASSERT_NE(by_perf, out.npos) << out;
  EXPECT_PRED2(Has, out.substr(0, by_perf), "regex_backtrack");
  const size_t by_explain = out.find("$ profctl explain");
  ASSERT_NE(by_explain, out.npos) << out;
  EXPECT_PRED2(Has, out.substr(by_perf, by_explain - by_perf), "regex_backtrack");
  EXPECT_PRED2(Has, out.substr(by_explain), "threads of shop waited for a lock in `look_up_price`");
  EXPECT_PRED2(Has, out.substr(by_explain), "running in `regex_backtrack`, under `reload_prices`");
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

TEST(Quickstart, LeavesItsBuildToTheOwnerOfTheCheckout) {
  const TempDir checkout;
  OutputOf({"chmod", "+x", checkout.Write("deploy/install-deps.sh", "#!/bin/sh\n")});
  checkout.Copy(SourcePath("deploy/quickstart.sh"), "deploy/quickstart.sh");
  checkout.Write("CMakeLists.txt", R"(cmake_minimum_required(VERSION 3.25)
project(stand-in NONE)
add_custom_target(profd touch made)
add_custom_target(profctl false DEPENDS profd)
)");
  OutputOf({"chown", "-R", "54321", checkout.path()});
  EXPECT_NE(RunCommand({"bash", checkout / "deploy/quickstart.sh"}).status, 0);
  EXPECT_TRUE(std::filesystem::exists(checkout / "build/made"));
  EXPECT_EQ(OutputOf({"find", checkout.path(), "!", "-uid", "54321"}), "");
}

TEST(Package, IsMadeFromABuildThatHasOnlyThePrograms) {
  const TempDir build;
  OutputOf({"cmake", "-S", SourcePath(""), "-B", build.path(), "-G", "Ninja"});
  const Argv package = {"cpack", "-G", "DEB", "-D", "CPACK_DEBIAN_COMPRESSION_TYPE=none"};
  std::filesystem::create_directories(build / "bin");
  for (const std::string program : {"bin/profd", "bin/profd-worker", "bin/profctl", "release-profd",
                                    "release-profd-worker", "release-profctl", "release-shop"}) {
    EXPECT_PRED2(Has, RunCommand(package, build.path()).err, program + " is missing; run: cmake");
    std::filesystem::copy_file(BuildPath(program), build / program);
  }
  const std::string manifest = build.Write("install_manifest.txt", "of an earlier installation");

  OutputOf(Argv{"sh", "-c", R"(umask 077; exec "$@")", "sh"} + package, build.path());
  const std::string listing = OutputOf({"sh", "-c", "dpkg-deb --contents *.deb"}, build.path());
  EXPECT_FALSE(Has(listing, "------ ")) << listing;
  for (const char* file :
       {"bin/profd-worker", "man1/profctl.1.gz", "man5/profd.toml.5.gz", "man8/profd.8.gz",
        "system/profd.service", "etc/profd/profd.toml", "lib/profd/libgrpc.so", "licenses/libgrpc",
        "licenses/libc6", "licenses/libboost", "licenses/common-licenses/LGPL-2.1"}) {
    EXPECT_PRED2(Has, listing, file);
  }
  EXPECT_EQ(Must(ReadFile(manifest)), "of an earlier installation");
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
