// The example captures.command, run by the daemon, against a real S3 server on loopback.
#include <algorithm>
#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/certificates.h"
#include "support/check.h"
#include "support/daemon.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

class FullUpload : public testing::Test {
 protected:
  void SetUp() override {
    Must(MakeDirectories(dir_ / "store/bucket"));
    server_.emplace(Argv{"rclone", "serve", "s3", "--config=" + dir_.Write("rclone.conf", ""),
                         "--cache-dir=" + dir_ / "cache", "--addr=" + address_,
                         "--auth-key=made-up-key,made-up-secret", dir_ / "store"});
    ASSERT_TRUE(Eventually([&] {
      return RunCommand({"curl", "-qs", "--noproxy", "*", "http://" + address_}).status == 0;
    })) << server_->err();
  }

  void StartDaemon(const std::string& secret) {
    // The command's user may not be able to enter the checkout.
    const std::string script = dir_.Copy(SourcePath("deploy/examples/upload-to-s3.sh"), "upload");
    const std::string credentials =
        dir_.Write("s3.curlrc", "user = \"made-up-key:" + secret + "\"\nnoproxy = \"*\"\n");
    OutputOf({"chown", "2107000001", script, credentials});  // profd-command
    daemon_.emplace(Argv{"captures.command_retries=0",
                         "captures.command=['" + script + "', 'http://" + address_ +
                             "/bucket/profd', 'us-east-1', '" + credentials + "']"});
  }

  std::string Jq(const std::string& expression, const std::string& file) const {
    return std::string(Trim(OutputOf({"jq", "-r", expression, file})));
  }

  std::string Command(const std::string& field) const {
    const std::string list = OutputOf(daemon_->Profctl({"list", "--json"}));
    return Jq(".captures[0].command." + field, dir_.Write("list.json", list));
  }

  // Returns the capture's ID once its command has ended.
  std::string Keep(int pid) const {
    const std::string id = OutputOf(
        daemon_->Profctl({"snapshot", "--last", "5m", "--keep", "--pid", std::to_string(pid)}));
    EXPECT_TRUE(Eventually([&] { return Command("state") != "STATE_PENDING"; }));
    return std::string(Trim(id));
  }

  TempDir dir_;
  const std::string address_ = "127.0.0.1:" + std::to_string(ReservePort());
  std::optional<Child> server_;
  std::optional<Daemon> daemon_;
};

TEST_F(FullUpload, TheStoredBundleNamesTheHotFunction) {
  StartDaemon("made-up-secret");
  Child load({WorkloadPath("spin_a"), "300"});
  load.Wait();
  const std::string id = Keep(load.pid());
  ASSERT_EQ(Command("state"), "STATE_SUCCEEDED") << Command("detail");

  const std::string host(Trim(OutputOf({"uname", "-n"})));
  const std::string object = dir_ / ("store/bucket/profd/" + host + "/" + id);
  EXPECT_EQ(Jq(".id", object + ".json"), id);
  const TempDir unpacked;
  OutputOf({"tar", "-xf", object + ".tar.zst"}, unpacked.path());
  EXPECT_GT(std::ranges::count_if(SamplesOf(PerfScript(unpacked / "perf.data"), load.pid()),
                                  [](const auto& sample) { return sample.HasSymbol("hot_a"); }),
            100);
}

TEST_F(FullUpload, AWrongKeyStoresNothingAndShowsInTheList) {
  StartDaemon("another-secret");
  Keep(daemon_->process().pid());
  EXPECT_EQ(Command("state"), "STATE_FAILED");
  EXPECT_NE(Command("detail").find("HTTP status 403"), std::string::npos) << Command("detail");
  EXPECT_TRUE(std::filesystem::is_empty(dir_ / "store/bucket"));
}

}  // namespace
}  // namespace profd::test
