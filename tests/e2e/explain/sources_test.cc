// One real incident, as each source tells it.
#include <fmt/core.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "e2e/client/desk.h"
#include "support/certificates.h"

namespace profd::test {
namespace {

constexpr const char* kGist =
    R"(.findings[0] | [.kind, .process, .function, .holder.function] | join(" "))";
constexpr const char* kConvoy = "lock demo_load look_up_price regex_backtrack";

TEST(Explain, QuietEverySourceNamesTheConvoy) {
  const Desk out;
  chmod(out.path().c_str(), 0777);
  CertificateAuthority authority;
  const int port = ReservePort();
  const Argv settings =
      authority.ServerSettings(port) + Argv{"sampling.frequency=99", "buffer.max_age=40s"};
  Daemon daemon(settings);
  daemon.dir().Write("profd.toml", fmt::format(R"(
[captures]
command = ["/bin/sh", "-c", "cp $1 {0}/kept.tar.zst && cp $2 {0}/part && mv {0}/part {0}/kept.json", "sh"]
[[trigger]]
name = "stuck"
when = "blocked"
above = 6
for = "1s"
before = "1m"
after = "4s"
)",
                                               out.path()));
  daemon.process().Signal(SIGHUP);
  OutputOf({WorkloadPath("demo_load")});
  const auto ask = [&](const Argv& source) {
    return OutputOf(daemon.Profctl(Argv{"explain", "--json", "--comm", "demo_load"} + source));
  };
  const auto evidence = [&](const std::string& answer) {
    return OutputOf(
        {"env", "PATH=" + BuildPath("bin"), "/bin/sh", "-c", Jq(answer, ".findings[0].command")});
  };
  EXPECT_EQ(Jq(ask({}), kGist), kConvoy);
  EXPECT_EQ(Jq(ask({}), ".findings | length"), "1");
  EXPECT_TRUE(Mentions(evidence(ask({})), "reload_prices"));
  EXPECT_NEAR(std::stod(Jq(ask({}), ".findings[0].level")), 8, 1);
  EXPECT_TRUE(Mentions(daemon.Ctl({"explain"}).out, "threads of demo_load waited for a lock"));
  EXPECT_EQ(daemon.Ctl({"explain", "--comm", "absent"}).out, "Nothing changed.\n");

  ASSERT_TRUE(Eventually([&] { return std::filesystem::exists(out / "kept.json"); }));
  EXPECT_EQ(Jq(out.Read("kept.json"), kGist), kConvoy);
  EXPECT_EQ(Jq(OutputOf({"tar", "-xOf", out / "kept.tar.zst", "manifest.json"}), kGist), kConvoy);
  for (const Argv& source :
       {Argv{"-i", out / "kept.tar.zst"}, {"--capture", Jq(out.Read("kept.json"), ".id")}}) {
    EXPECT_EQ(Jq(ask(source), kGist), kConvoy);
    EXPECT_TRUE(Mentions(evidence(ask(source)), "reload_prices"));
  }

  // From here on, only the history has it.
  daemon.Stop(SIGTERM);
  daemon.Start(settings);
  EXPECT_TRUE(Mentions(daemon.Ctl({"list"}).out, "threads of demo_load waited for a lock"));
  const std::string hosts = OutputOf(Argv{BuildPath("bin/profctl"), "explain", "--json", "--comm",
                                          "demo_load", "--host", fmt::format("127.0.0.1:{}", port),
                                          "--host", fmt::format("localhost:{}", port)} +
                                     authority.ClientOptions(authority.Issue("oncall")));
  EXPECT_EQ(Jq(hosts, kGist), kConvoy);
  EXPECT_EQ(Jq(hosts, ".findings[0].hosts | length"), "2");
  EXPECT_TRUE(Mentions(evidence(hosts), "reload_prices"));
}

// The fixture has two earlier boots, and no summaries.
TEST(Explain, ItAndTopSpanReboots) {
  Daemon daemon({"sampling.frequency=99"});
  daemon.Stop(SIGTERM);
  std::filesystem::remove_all(daemon.state_dir());
  std::filesystem::copy(SourcePath("tests/fixtures/state-v1"), daemon.state_dir(),
                        std::filesystem::copy_options::recursive);
  daemon.Start({"sampling.frequency=99"});
  const auto ask = [&](const Argv& words, const std::string& query) {
    return Jq(OutputOf(daemon.Profctl(words + Argv{"--json", "--unit", "app"})), query);
  };
  const Argv both = {"--since", "@1500000000", "--until", "@1500010000"};
  EXPECT_EQ(ask(Argv{"explain"} + both, "[.findings[].kind] | join(\" \")"), "reboot");
  EXPECT_EQ(ask({"explain", "--since", "@1500000000"}, "[.findings[].kind] | join(\" \")"),
            "reboot reboot");
  for (const char* figure :
       {".top.total.samples | tonumber", ".top.recorded | rtrimstr(\"s\") | tonumber",
        "[.top.timeline[].usage.samples | tonumber] | add"}) {
    double sum = 0;
    for (const char* boot : {"-2", "-1"})
      sum += std::stod(ask(Argv{"top", "--boot", boot} + both, figure));
    EXPECT_GT(sum, 0);
    EXPECT_NEAR(std::stod(ask(Argv{"top"} + both, figure)), sum, 0.01) << figure;
  }
  EXPECT_EQ(ask(Argv{"top"} + both,
                "[.coverage.holes[] | select(.cause == \"HOLE_CAUSE_NOT_RECORDING\")] | length"),
            "3");
}

}  // namespace
}  // namespace profd::test
