// The build keeps each layer to what it depends on.
#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "lib/base/file.h"
#include "support/check.h"
#include "support/child.h"
#include "support/complaint.h"
#include "support/paths.h"

namespace profd::test {
namespace {

// Whether a source with the flags of that folder's library finds the header.
bool CanInclude(const std::string& folder, const std::string& header) {
  for (const auto& entry :
       nlohmann::json::parse(Must(ReadFile(BuildPath("compile_commands.json"))))) {
    const std::string command = entry["command"];
    if (command.find(" -o " + folder + "/CMakeFiles/profd_") == command.npos) continue;
    const TempDir dir;
    const std::string source = dir.Write("probe.cc", fmt::format("#include \"{}\"\n", header));
    const Outcome outcome = RunCommand(
        {"sh", "-c",
         fmt::format("{} -E -o /dev/null {}", command.substr(0, command.find(" -o ")), source)});
    EXPECT_TRUE(outcome.status == 0 || Mentions(outcome.err, header));
    return outcome.status == 0;
  }
  throw std::runtime_error(folder + " is not built");
}

TEST(Layers, FindOnlyWhatTheyDependOn) {
  EXPECT_TRUE(CanInclude("lib/query", "lib/recording/window.h"));
  EXPECT_FALSE(CanInclude("lib/query", "lib/output/page_parts.h"));
  EXPECT_FALSE(CanInclude("lib/output", "daemon/base/huge_page.h"));
  EXPECT_TRUE(CanInclude("client", "lib/output/page_parts.h"));
  EXPECT_FALSE(CanInclude("client", "daemon/base/huge_page.h"));
  EXPECT_FALSE(CanInclude("client", "worker/names/job_protocol.h"));
  EXPECT_FALSE(CanInclude("daemon/record/pipeline", "daemon/serve/grpc/quota.h"));
}

TEST(Layers, AreNotLeftByARelativePath) {
  const Outcome found = RunCommand(
      {"grep", "-rnE", R"(#include.*(\.\./|["<]/))", "lib", "daemon", "worker", "client"},
      SourcePath(""));
  EXPECT_EQ(found.status, 1) << found.out << found.err;
}

TEST(Layers, KeepTheDisassemblerAndTheSandboxOutOfTheDaemon) {
  const std::string libraries = OutputOf({"readelf", "--dynamic", BuildPath("bin/profd")});
  EXPECT_TRUE(Mentions(libraries, "libsqlite"));
  for (const char* library : {"libZydis", "libseccomp"}) {
    EXPECT_FALSE(Mentions(libraries, library)) << library;
  }
}

TEST(Layers, KeepTheRecordingsLibrariesOutOfTheWorker) {
  const std::string libraries = OutputOf({"ldd", BuildPath("bin/profd-worker")});
  EXPECT_TRUE(Mentions(libraries, "libelf"));
  EXPECT_FALSE(Mentions(libraries, "libabsl"));
}

TEST(Layers, KeepTheDaemonsLibrariesOutOfProfctl) {
  const std::string libraries = OutputOf({"ldd", BuildPath("bin/profctl")});
  EXPECT_TRUE(Mentions(libraries, "libprotobuf"));
  for (const char* library : {"libdw", "libelf", "libseccomp", "libsqlite"}) {
    EXPECT_FALSE(Mentions(libraries, library)) << library;
  }
}

}  // namespace
}  // namespace profd::test
