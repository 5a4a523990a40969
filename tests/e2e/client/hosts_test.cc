// profctl and many hosts, which are daemons on loopback.
#include <netinet/in.h>
#include <poll.h>
#include <algorithm>

#include "desk.h"
#include "support/certificates.h"

namespace profd::test {
namespace {

std::string Address(int port) { return "127.0.0.1:" + std::to_string(port); }

// Takes connections and never answers.
class SilentHost {
 public:
  SilentHost() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    auto* generic = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof(address);
    if (bind(fd_.get(), generic, size) != 0 || listen(fd_.get(), 8) != 0 ||
        getsockname(fd_.get(), generic, &size) != 0) {
      Must(SystemError("cannot listen"));
    }
    name_ = Address(ntohs(address.sin_port));
  }

  const std::string& name() const { return name_; }
  void Close() { fd_.Reset(); }

  bool WasCalled() const {
    pollfd waiting{fd_.get(), POLLIN};
    return poll(&waiting, 1, 0) > 0;
  }

 private:
  UniqueFd fd_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::string name_;
};

class OneHost : public testing::Test {
 protected:
  Argv Profctl(const Argv& words) const {
    return Argv{"env", "HOME=" + first_.dir().path(), BuildPath("bin/profctl")} + credentials_ +
           words;
  }
  Outcome Ctl(const Argv& words) const { return RunCommand(Profctl(words), desk_.path()); }

  Argv SettingsFor(int port) {
    return authority_.ServerSettings(port) + Argv{"sampling.frequency=99", "sampling.stacks=fp"};
  }

  // Every daemon records this machine, so each sees it.
  static Argv RecordLoad() {
    Child load({WorkloadPath("spin_a"), "200"});
    load.Wait();
    return {"snapshot", "--no-buildid-cache", "--last", "10m", "--pid", std::to_string(load.pid())};
  }

  CertificateAuthority authority_;
  const Argv credentials_ = authority_.ClientOptions(authority_.Issue("oncall"));
  const int ports_[2] = {ReservePort(), ReservePort()};
  Daemon first_{SettingsFor(ports_[0])};
  const Desk desk_;
};

class Hosts : public OneHost {
 protected:
  const Argv both_ = {"--host", Address(ports_[0]), "--host", Address(ports_[1])};
  Daemon second_{SettingsFor(ports_[1])};
};

TEST_F(Hosts, EachGivesAFileOfTheSameWindowAndADeadOneCostsOnlyItsOwn) {
  const std::string dead = Address(ReservePort());
  const std::string list = first_.dir().Write(
      "hosts", dead + "\n" + Address(ports_[0]) + "\n" + Address(ports_[1]) + "\n");
  const Outcome outcome =
      Ctl(RecordLoad() + Argv{"--hosts-file", list, "--parallel", "1", "--json", "-o", "a.data"});
  ASSERT_TRUE(Ends(outcome, 5, "1 of 3 hosts failed"));
  EXPECT_TRUE(Mentions(Jq(outcome.out, ".hosts[0].error"), "cannot connect to " + dead));
  const auto file = [](int port) { return "a.127.0.0.1_" + std::to_string(port) + ".data"; };
  Argv expected = {file(ports_[0]), file(ports_[1])};
  std::ranges::sort(expected);
  EXPECT_EQ(desk_.Files(), expected);
  EXPECT_EQ(Jq(outcome.out, ".hosts[1:] | map(.coverage | [.start, .end]) | unique | length"), "1");
  EXPECT_EQ(Jq(outcome.out, ".hosts[1:] | all(.samples | tonumber > 0)"), "true");
  EXPECT_TRUE(Ends(Ctl({"--host", dead, "status"}), 3, "server.listen"));
}

TEST_F(Hosts, FoldedAndPprofMergeUnderAHostLabel) {
  const Argv snapshot = both_ + RecordLoad();
  ASSERT_TRUE(Ends(Ctl(snapshot + Argv{"-o", "all.folded"}), 0, "of 2 hosts"));
  const Outcome pprof = Ctl(
      snapshot + Argv{"-o", "all.pb.gz", "--json", "--strict", "--host", Address(ReservePort())});
  ASSERT_TRUE(Ends(pprof, 5, "of 2 hosts"));
  EXPECT_EQ(Jq(pprof.out, "[.file, (.hosts | length)]"), R"(["all.pb.gz",3])");
  EXPECT_EQ(desk_.Files(), (Argv{"all.folded", "all.pb.gz"}));
  for (const int port : ports_) {
    EXPECT_TRUE(Mentions(desk_.Read("all.folded"), Address(port) + ";spin_a;"));
    EXPECT_TRUE(Mentions(OutputOf({"gzip", "-dc", desk_ / "all.pb.gz"}), Address(port)));
  }
}

TEST_F(Hosts, AMergedFileLacksTheNamesThatAreSuggestedForAnEmptyFilter) {
  Child({first_.dir().Copy(WorkloadPath("spin_a"), "bystander"), "200"}).Wait();
  ASSERT_TRUE(
      Ends(Ctl(both_ + Argv{"snapshot", "--comm", "bystand", "-o", "all.pb.gz"}), 0, "bystander"));
  EXPECT_FALSE(Mentions(OutputOf({"gzip", "-dc", desk_ / "all.pb.gz"}), "bystander"));
}

TEST_F(Hosts, StatusKeepAndListAnswerByHost) {
  const std::string kept = Ctl(both_ + Argv{"snapshot", "--keep"}).out;
  for (const std::string& answer :
       {kept, Ctl(both_ + Argv{"status"}).out, Ctl(both_ + Argv{"list"}).out}) {
    for (const int port : ports_) EXPECT_TRUE(Mentions(answer, Address(port) + " "));
  }
  const std::string id(Split(Split(kept, '\n').at(1), ' ').at(1));
  EXPECT_TRUE(Ends(Ctl(both_ + Argv{"get", id}), 2, "one --host"));
  EXPECT_TRUE(Ends(
      Ctl({"--host", "localhost:" + std::to_string(ports_[1]), "get", id, "--no-buildid-cache"}),
      0));
  EXPECT_EQ(desk_.Files(), Argv{"perf.data"});
}

TEST_F(OneHost, ClockSkewIsReported) {
  const Argv status =
      Profctl({"--hosts-file", desk_.Write("hosts", Address(ports_[0])), "status", "--json"});
  EXPECT_FALSE(Mentions(RunCommand(status).err, "skew"));
  const Outcome skewed =
      RunCommand(Argv{"env", "LD_PRELOAD=" + WorkloadPath("libclock_ahead.so")} + status);
  ASSERT_TRUE(Ends(skewed, 0, "behind this machine's"));
  EXPECT_EQ(Jq(skewed.out, "[.hosts[].clock_skew | .[:-1] | tonumber / 60 | round]"), "[-1]");
}

TEST_F(OneHost, ARefusalSaysWhoseCertificateIsAtFault) {
  CertificateAuthority other("Other CA");
  const std::pair<Argv, const char*> refusals[] = {
      {{"--ca", authority_.ca()}, "needs a client certificate"},
      {authority_.ClientOptions(authority_.Issue("old", {.days = -1})), "--cert has expired"},
      {authority_.ClientOptions(other.Issue("stranger")), "server.tls.client_ca"},
      {other.ClientOptions(authority_.Issue("oncall")), "--ca is not the authority"}};
  for (const auto& [credentials, remedy] : refusals) {
    const Argv status = {BuildPath("bin/profctl"), "status", "--host", Address(ports_[0])};
    EXPECT_TRUE(Ends(RunCommand(status + credentials), 3, remedy));
  }
}

TEST_F(OneHost, IsNotDelayedByASilentOne) {
  SilentHost silent;
  Child profctl(Profctl(Argv{"--host", silent.name(), "--host", Address(ports_[0])} + RecordLoad()),
                desk_.path());
  ASSERT_TRUE(Eventually([&] { return desk_.Files().size() == 1 && silent.WasCalled(); }));
  silent.Close();
  EXPECT_TRUE(Ends(profctl.Wait(), 5, silent.name()));
}

TEST(SilentHosts, AreAskedAFewAtATimeAndGivenUpOn) {
  SilentHost hosts[3];
  Argv status = {BuildPath("bin/profctl"), "status", "--parallel", "2"};
  for (const SilentHost& host : hosts) status = status + Argv{"--host", host.name()};
  {
    const Child profctl(status);
    ASSERT_TRUE(Eventually([&] { return hosts[0].WasCalled() && hosts[1].WasCalled(); }));
    Sleep(200 * kMillisecond);
    // The third's turn comes only with a failure, which is reported first.
    EXPECT_TRUE(!hosts[2].WasCalled() || !profctl.err().empty());
  }
  EXPECT_TRUE(Ends(RunCommand(status + Argv{"--timeout", "200ms"}), 3, "3 of 3 hosts failed"));
}

TEST(Credentials, ThatCannotWorkAreNamedBeforeAnyConnection) {
  CertificateAuthority authority;
  const Certificate one = authority.Issue("one");
  const Certificate other = authority.Issue("other");
  const SilentHost host;
  const std::pair<Argv, const char*> mistakes[] = {
      {{"--cert", one.cert}, "give both"},
      {{"--cert", one.key, "--key", one.cert}, "no PEM certificate"},
      {{"--cert", one.cert, "--key", one.cert}, "no PEM private key"},
      {{"--cert", one.cert, "--key", other.key}, "not the key of"},
      {{"--ca", one.cert + ".absent"}, "No such file"}};
  for (const auto& [words, remedy] : mistakes) {
    EXPECT_TRUE(
        Ends(RunCommand(Argv{BuildPath("bin/profctl"), "status", "--host", host.name()} + words), 2,
             remedy));
  }
  EXPECT_FALSE(host.WasCalled());
}

}  // namespace
}  // namespace profd::test
