// Two daemons on loopback stand for two hosts. Each sees this machine's threads.
#include "stage.h"
#include "support/certificates.h"

namespace profd::test {
namespace {

TEST(WaitsOfManyHosts, AddUpAndKeepTheirHosts) {
  CertificateAuthority authority;
  const int ports[] = {ReservePort(), ReservePort()};
  const Daemon first(authority.ServerSettings(ports[0]));
  const Daemon second(authority.ServerSettings(ports[1]));
  const Player player("wait_locks", {"deadlock"});
  Argv profctl =
      Argv{BuildPath("bin/profctl")} + authority.ClientOptions(authority.Issue("oncall"));
  for (const int port : ports)
    profctl = profctl + Argv{"--host", fmt::format("127.0.0.1:{}", port)};
  const auto ask = [&](const Argv& question) {
    return Json::parse(OutputOf(profctl + question + player.Filter() + Argv{"--json"}));
  };

  Json dump;
  ASSERT_TRUE(Eventually([&] { return (dump = ask({"threads"}))["deadlocks"].size() == 2; }))
      << dump.dump(1);
  EXPECT_NE(dump["deadlocks"][0]["host"], dump["deadlocks"][1]["host"]);
  EXPECT_EQ(dump["deadlocks"][0]["tids"], dump["deadlocks"][1]["tids"]);
  EXPECT_EQ(dump["threads"].size(), 2 * 4);

  Sleep(2 * kSecond);
  const Json top = ask({"top", "--reason", "lock", "--last", "1s"})["top"];
  EXPECT_EQ(top["rows"][0]["name"], "take_the_lock");
  EXPECT_NEAR(top["rows"][0]["self"]["threads"].get<double>(), 2 * 3, 0.1);
}

}  // namespace
}  // namespace profd::test
