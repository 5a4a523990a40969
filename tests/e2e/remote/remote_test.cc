// Real daemons on loopback, over mutual TLS.
#include <gmock/gmock.h>

#include <csignal>

#include "e2e/remote/cut_wire.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/base/units.h"
#include "support/api/client.h"
#include "support/check.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

std::string Address(int port) { return "127.0.0.1:" + std::to_string(port); }

class Remote : public testing::Test {
 protected:
  // The TLS files are copies, which tests replace, and all settings are in the file.
  Remote() {
    Install(authority_.IssueServer());
    Trust(Must(ReadFile(authority_.ca())));
    Configure(port_);
  }

  void Install(const Certificate& server) {
    daemon_.dir().Write("server.pem", Must(ReadFile(server.cert)));
    daemon_.dir().Write("server.key", Must(ReadFile(server.key)));
  }

  void Trust(const std::string& authorities) { daemon_.dir().Write("ca.pem", authorities); }

  void Configure(int port, const std::string& lists = "") {
    const TempDir& dir = daemon_.dir();
    const uint64_t reloads = local_.Status().server().reloads_total();
    dir.Write("profd.toml", port == 0 ? ""
                                      : "server.listen = '" + Address(port) +
                                            "'\n[server.tls]\ncert = '" + dir / "server.pem" +
                                            "'\nkey = '" + dir / "server.key" + "'\nclient_ca = '" +
                                            dir / "ca.pem" + "'\n" + lists);
    daemon_.process().Signal(SIGHUP);
    ASSERT_TRUE(Eventually([&] { return local_.Status().server().reloads_total() > reloads; }));
  }

  ApiClient Connect(const Certificate& certificate) const {
    return {port_, authority_.ca(), certificate};
  }

  Outcome Ctl(const Certificate& certificate, const Argv& arguments) const {
    return RunCommand(Argv{"env", "HOME=" + daemon_.dir().path(), BuildPath("bin/profctl"),
                           "--host", Address(port_)} +
                          authority_.ClientOptions(certificate) + arguments,
                      daemon_.dir().path());
  }

  bool Logs(const std::string& text) { return daemon_.process().AwaitOutput(text); }

  CertificateAuthority authority_;
  const int port_ = ReservePort();
  Daemon daemon_{kLightSampling};
  const ApiClient local_{daemon_};
};

TEST_F(Remote, RefusesEveryCertificateButACurrentOneFromItsAuthority) {
  CertificateAuthority other("Other CA");
  const std::pair<Certificate, std::string> refused[] = {
      {{}, "peer did not return a certificate"},
      {other.Issue("oncall"), "unable to get local issuer certificate"},
      {authority_.Issue("oncall", {.days = -1}), "certificate has expired"},
      {authority_.Issue("oncall", {.usage = "serverAuth"}), "certificate purpose"},
  };
  for (const auto& [certificate, reason] : refused) {
    EXPECT_EQ(Connect(certificate).TryStatus().error_code(), grpc::UNAVAILABLE) << reason;
    EXPECT_TRUE(Logs(reason)) << reason;
    if (certificate.cert.empty()) continue;
    EXPECT_EQ(Ctl(certificate, {"status"}).status, 3) << reason;
  }
  EXPECT_EQ(Ctl(authority_.Issue("anyone"), {"status"}).status, 0);
}

TEST_F(Remote, ServesNothingInTheClearAndOutlastsSilentConnections) {
  const Outcome plain = RunCommand({"curl", "--noproxy", "*", "--silent", "--max-time", "30",
                                    "--http2-prior-knowledge", "http://" + Address(port_)});
  EXPECT_NE(plain.status, 0);
  EXPECT_TRUE(Logs("was refused a connection"));

  std::vector<UniqueFd> silent(300);
  for (UniqueFd& socket : silent) socket = ConnectToPort(port_);
  const v1::GetStatusResponse status = Connect(authority_.Issue("oncall")).Status();
  EXPECT_EQ(status.server().listen(), Address(port_));
  char byte = 0;
  EXPECT_EQ(recv(silent.front().get(), &byte, 1, MSG_DONTWAIT), 0) << "the oldest is still open";
}

TEST_F(Remote, ReadersReadAdminsDeleteAndOtherNamesAreRefused) {
  Configure(port_, "readers = ['oncall', 'spiffe://fleet/bot']\nadmins = ['ops']\n");
  const Certificate reader = authority_.Issue("oncall");
  const Certificate unlisted = authority_.Issue("intern");
  const Outcome refused = Ctl(unlisted, {"status"});
  EXPECT_EQ(refused.status, 3);
  EXPECT_THAT(refused.err, HasSubstr("intern is not in this host's server.tls.readers"));
  EXPECT_EQ(SnapshotCall(Connect(unlisted), "").Finish().error_code(), grpc::PERMISSION_DENIED);
  EXPECT_TRUE(
      Connect(authority_.Issue("x", {.alt_names = "URI:spiffe://fleet/bot"})).TryStatus().ok());

  OutputOf({WorkloadPath("spin_a"), "50"});
  EXPECT_EQ(Ctl(reader, {"snapshot"}).status, 0);
  const Outcome kept = Ctl(reader, {"snapshot", "--keep"});
  ASSERT_EQ(kept.status, 0) << kept.err;
  const std::string id(Trim(kept.out));
  EXPECT_EQ(Connect(reader).Delete(id).error_code(), grpc::PERMISSION_DENIED);
  EXPECT_EQ(Ctl(reader, {"rm", id}).status, 3);
  EXPECT_EQ(Ctl(reader, {"get", id}).status, 0);
  EXPECT_EQ(Ctl(authority_.Issue("ops"), {"rm", id}).status, 0);

  const std::string log = daemon_.Stop(SIGTERM).err;
  const std::string from = " .127.0.0.1:[0-9]+. ";
  EXPECT_THAT(log, AllOf(ContainsRegex("audit: intern" + from + "was refused GetStatus"),
                         ContainsRegex("audit: oncall" + from + "took a snapshot"),
                         ContainsRegex("audit: oncall" + from + "took capture " + id),
                         ContainsRegex("audit: oncall" + from + "was refused DeleteCapture"),
                         ContainsRegex("audit: ops" + from + "deleted capture " + id)));
}

TEST_F(Remote, CannotWatchACommand) {
  const ApiClient client = Connect(authority_.Issue("oncall"));
  grpc::ClientContext context;
  v1::WatchCommandRequest request;
  request.set_pid(getpid());
  EXPECT_EQ(client.stub().WatchCommand(&context, request)->Finish().error_code(),
            grpc::FAILED_PRECONDITION);
}

TEST_F(Remote, TheServersCertificateRotatesWithNoSignal) {
  const Certificate oncall = authority_.Issue("oncall");
  const ApiClient open = Connect(oncall);
  ASSERT_TRUE(open.TryStatus().ok());
  CertificateAuthority next("Next CA");
  const Certificate server = next.IssueServer();

  // Half of the new pair.
  daemon_.dir().Write("server.pem", Must(ReadFile(server.cert)));
  EXPECT_THAT(Connect(oncall).Status().DebugString(), HasSubstr("earlier files are still in use"));
  Install(server);
  EXPECT_THAT(ApiClient(port_, next.ca(), oncall).Status().DebugString(),
              Not(HasSubstr("earlier files")));
  EXPECT_FALSE(Connect(oncall).TryStatus().ok());
  EXPECT_TRUE(open.TryStatus().ok());
}

TEST_F(Remote, AnAuthorityOrNameThatIsTakenAwayLosesOpenConnectionsToo) {
  CertificateAuthority next("Next CA");
  const ApiClient old_client = Connect(authority_.Issue("oncall"));
  Trust(Must(ReadFile(authority_.ca())) + Must(ReadFile(next.ca())));
  const ApiClient new_client = Connect(next.Issue("oncall"));
  EXPECT_TRUE(old_client.TryStatus().ok());
  EXPECT_TRUE(new_client.TryStatus().ok());

  Trust(Must(ReadFile(next.ca())));
  EXPECT_EQ(old_client.TryStatus().error_code(), grpc::PERMISSION_DENIED);
  EXPECT_TRUE(new_client.TryStatus().ok());
  Configure(port_, "readers = ['another']\n");
  EXPECT_EQ(new_client.TryStatus().error_code(), grpc::PERMISSION_DENIED);
}

TEST_F(Remote, AReloadMovesOrClosesThePort) {
  const Certificate oncall = authority_.Issue("oncall");
  const int moved = ReservePort();
  Configure(moved);
  EXPECT_FALSE(ConnectToPort(port_).valid());
  const ApiClient client(moved, authority_.ca(), oncall);
  EXPECT_TRUE(client.TryStatus().ok());
  Configure(0);
  EXPECT_FALSE(client.TryStatus().ok());
  EXPECT_FALSE(ConnectToPort(moved).valid());
}

TEST_F(Remote, AReloadCanChangeTheAddressAndKeepThePort) {
  // Another spelling of the address overlaps the old one, as 0.0.0.0 would.
  std::string settings = Must(ReadFile(daemon_.config_file()));
  settings.replace(settings.find("127.0.0.1"), 9, "127.1");
  daemon_.dir().Write("profd.toml", settings);
  daemon_.process().Signal(SIGHUP);
  ASSERT_TRUE(Logs("changed: server.listen\n"));
  EXPECT_TRUE(Connect(authority_.Issue("oncall")).TryStatus().ok());
}

TEST_F(Remote, UnlistedNamesCannotUseUpTheConnections) {
  Configure(port_, "readers = ['oncall']\n");
  const Certificate unlisted = authority_.Issue("intern");
  std::vector<ApiClient> held;
  for (int i = 0; i < 8; ++i) {
    EXPECT_EQ(held.emplace_back(Connect(unlisted)).TryStatus().error_code(),
              grpc::PERMISSION_DENIED);
  }
  EXPECT_EQ(Connect(unlisted).TryStatus().error_code(), grpc::UNAVAILABLE);
  EXPECT_TRUE(Connect(authority_.Issue("oncall")).TryStatus().ok());
}

TEST_F(Remote, GrpcurlGetsTheStatus) {
  const Certificate oncall = authority_.Issue("oncall");
  EXPECT_THAT(OutputOf({"grpcurl", "-cacert", authority_.ca(), "-cert", oncall.cert, "-key",
                        oncall.key, Address(port_), "profd.v1.Profiler/GetStatus"}),
              HasSubstr(R"("recording": true)"));
}

TEST(RemoteSettings, TcpNeedsMutualTlsAndFilesThatFit) {
  CertificateAuthority authority;
  const TempDir dir;
  const auto check = [&](const Argv& settings) {
    Argv argv = {BuildPath("bin/profd"), "--config", dir.Write("profd.toml", ""), "--check-config"};
    for (const std::string& setting : settings) argv = argv + Argv{"--set", setting};
    const Outcome outcome = RunCommand(argv);
    return outcome.status == 0 ? "valid" : outcome.err;
  };
  const Argv good = authority.ServerSettings(7443);
  EXPECT_EQ(check(good), "valid");
  EXPECT_THAT(check({good[0]}), HasSubstr("mutual TLS"));
  EXPECT_THAT(check(good + Argv{"server.tls.key=" + authority.Issue("other").key}),
              HasSubstr("server.tls.key"));
  EXPECT_THAT(check(good + Argv{"server.tls.client_ca=" + dir.Write("empty.pem", "")}),
              HasSubstr("server.tls.client_ca"));
}

TEST(Fleet, OfThreeHostsOneKilledInMidStreamCostsOnlyItsOwnFile) {
  CertificateAuthority authority;
  const int ports[] = {ReservePort(), ReservePort(), ReservePort()};
  const Daemon first(authority.ServerSettings(ports[0]) + kLightSampling);
  const Daemon second(authority.ServerSettings(ports[1]) + kLightSampling);
  Daemon doomed(authority.ServerSettings(ports[2]) + kFramePointers);
  const int pid = RecordSeveralChunks(doomed).pid;
  // Past the first chunk, so that profctl has begun the file.
  const CutWire wire(ports[2], 300 * kKiB,
                     [victim = doomed.process().pid()] { kill(victim, SIGKILL); });

  const TempDir home;
  const TempDir out;
  const Outcome outcome = RunCommand(
      Argv{"env", "HOME=" + home.path(), BuildPath("bin/profctl"), "--host", Address(ports[0]),
           "--host", Address(wire.port()), "--host", Address(ports[1])} +
          authority.ClientOptions(authority.Issue("oncall")) +
          Argv{"snapshot", "--last", "5m", "--pid", std::to_string(pid)},
      out.path());
  EXPECT_EQ(doomed.Stop(0).status, 128 + SIGKILL);
  EXPECT_EQ(outcome.status, 5) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr(Address(wire.port())));
  const std::vector<std::string> files = Must(ListDirectory(out.path()));
  ASSERT_EQ(files.size(), 2U) << testing::PrintToString(files);
  for (const std::string& file : files) {
    const auto samples = SamplesOf(PerfScript(out / file, {"--no-inline"}), pid);
    ASSERT_FALSE(samples.empty());
    EXPECT_EQ(samples.back().comm, "tall_stack");
  }
}

}  // namespace
}  // namespace profd::test
