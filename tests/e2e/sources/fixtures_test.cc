// What version 2 of the formats added stays readable, from a history and from a bundle.
#include <gtest/gtest.h>

#include <csignal>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "support/daemon.h"

namespace profd::test {
namespace {

void ExpectTheShop(const Daemon& daemon, const Argv& source) {
  const auto ask = [&](const Argv& words) { return OutputOf(daemon.Profctl(words + source)); };
  const Argv folded = {"snapshot", "--format", "folded", "-o", "-"};
  EXPECT_EQ(ask(folded + Argv{"--user", "alice", "--pod", "sales/web-0", "--container", "web"}),
            "shop;main;Prices.reload 1000\nshop;main;serve:/srv/app.py 600\n");
  EXPECT_EQ(ask(folded + Argv{"--waits", "--reason", "lock"}),
            "shop;main;serve:/srv/app.py;look_up:/srv/app.py 40000\n");

  const auto top = nlohmann::json::parse(ask({"top", "--json"}))["top"];
  EXPECT_EQ(top["execs"], "7");
  EXPECT_EQ(top["memory_changes"][0]["script"], "shop.py");
  EXPECT_EQ(top["memory_changes"][0]["to_bytes"], "314572800");

  const auto finding = nlohmann::json::parse(ask({"explain", "--json"}))["findings"][0];
  EXPECT_EQ(finding["holder"]["tid"], 101);
  EXPECT_EQ(finding["container"]["image"], "shop:1");
}

TEST(Fixtures, AHistoryOfVersion2KeepsAllThatItRecorded) {
  Daemon daemon({"sampling.frequency=1"});
  daemon.Stop(SIGTERM);
  std::filesystem::remove_all(daemon.state_dir());
  std::filesystem::copy(SourcePath("tests/fixtures/state-v2-shop"), daemon.state_dir(),
                        std::filesystem::copy_options::recursive);
  daemon.Start({"sampling.frequency=1"});
  ExpectTheShop(daemon, {"--boot", "-1", "--last", "1m"});
}

TEST(Fixtures, ABundleOfVersion2KeepsAllThatItRecorded) {
  ExpectTheShop(Daemon({"sampling.frequency=1"}),
                {"-i", SourcePath("tests/fixtures/bundle-v2.tar.zst")});
}

}  // namespace
}  // namespace profd::test
