// The real daemon with Debian's Prometheus, Alertmanager and promtool, all on loopback.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <regex>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/certificates.h"
#include "support/check.h"
#include "support/daemon.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

constexpr char kToken[] = "made-up-token";
constexpr char kCheap[] = "sampling.stacks=fp";

bool Has(const std::string& text, const std::string& part) { return text.find(part) != text.npos; }

std::string Loopback(int port) { return "127.0.0.1:" + std::to_string(port); }

Outcome Curl(const Argv& arguments) {
  return RunCommand(Argv{"curl", "-qsS", "--noproxy", "*"} + arguments);
}

std::string Jq(const std::string& expression, const std::string& json) {
  const TempDir dir;
  return std::string(Trim(OutputOf({"jq", "-r", expression, dir.Write("input", json)})));
}

// A jq expression over the array of captures.
std::string Captures(const Daemon& daemon, const std::string& expression) {
  return Jq(".captures // [] | " + expression, OutputOf(daemon.Profctl({"list", "--json"})));
}

// A file of deploy/prometheus with some of its text changed.
std::string Adapted(const std::string& name,
                    const std::vector<std::pair<std::string, std::string>>& changes = {}) {
  std::string text = Must(ReadFile(SourcePath("deploy/prometheus/" + name)));
  for (const auto& [from, to] : changes) {
    if (!Has(text, from)) throw std::runtime_error(name + " no longer has " + from);
    for (size_t at = text.find(from); at != text.npos; at = text.find(from, at + to.size())) {
      text.replace(at, from.size(), to);
    }
  }
  return text;
}

std::string Webhook(const Argv& instances) {
  const std::string now(Trim(OutputOf({"date", "-u", "+%FT%T.%NZ"})));
  std::string alerts;
  for (const std::string& instance : instances) {
    alerts += fmt::format(R"({}{{"status":"firing","startsAt":"{}",)"
                          R"("labels":{{"alertname":"Slow","instance":"{}"}}}})",
                          alerts.empty() ? "" : ",", now, instance);
  }
  return R"({"version":"4","alerts":[)" + alerts + "]}";
}

class Monitoring : public testing::Test {
 protected:
  Argv Settings() const {
    return {"http.listen=" + address_, "http.token_file=" + token_file_, "alerts.after=0s", kCheap};
  }

  std::string Url(const std::string& path) const { return "http://" + address_ + path; }

  // The answer's body, followed by its status.
  std::string Post(const std::string& body, const std::string& token = kToken) const {
    return Curl({"-w", "%{http_code}", "-H", "Authorization: Bearer " + token, "--data-binary",
                 "@" + dir_.Write("body", body), Url("/alertmanager")})
        .out;
  }

  double Metric(const std::string& series) const {
    const std::string text = Curl({Url("/metrics")}).out;
    const size_t at = text.find("\n" + series + " ");
    return at == text.npos ? -1 : std::stod(text.substr(at + series.size() + 2));
  }

  TempDir dir_;
  const std::string address_ = Loopback(ReservePort());
  const std::string token_file_ = dir_.Write("token", std::string(kToken) + "\n");
};

TEST_F(Monitoring, PromtoolAndAmtoolPassTheShippedFiles) {
  const std::string folder = SourcePath("deploy/prometheus");
  EXPECT_PRED2(Has, OutputOf({"promtool", "check", "config", "prometheus.yml"}, folder),
               "2 rule files found");
  EXPECT_PRED2(Has, OutputOf({"promtool", "test", "rules", "profd.rules.test.yml"}, folder),
               "SUCCESS");
  EXPECT_EQ(OutputOf({"amtool", "config", "routes", "test", "--config.file=alertmanager.yml",
                      "profile=true"},
                     folder),
            "profd,on-call\n");
}

TEST_F(Monitoring, MetricsPassPromtoolAndAgreeWithTheStatusTheRulesAndTheManual) {
  CertificateAuthority authority;
  Daemon daemon;
  daemon.Stop(SIGTERM);
  daemon.dir().Write("profd.toml", "[[trigger]]\nname = 'busy'\nwhen = 'cpu'\nfor = '1h'\n");
  daemon.Start(Settings() + authority.ServerSettings(ReservePort()) +
               Argv{"sampling.stacks=unwind"});
  EXPECT_EQ(Curl({"-f", Url("/healthz")}).out, "ok\n");
  OutputOf({WorkloadPath("spin_a"), "300"});
  ASSERT_TRUE(Eventually([&] { return Metric("profd_samples_total") > 100; }));
  const double earlier = daemon.StatusNumber(".samples_total");
  const double samples = Metric("profd_samples_total");
  EXPECT_GE(samples, earlier);
  EXPECT_LE(samples, daemon.StatusNumber(".samples_total"));
  for (const char* series :
       {"profd_cpu_seconds_total", "profd_resident_memory_bytes", "profd_buffer_held_seconds",
        R"(profd_disk_limit_bytes{store="history"})",
        R"(profd_rpcs_total{method="GetStatus",code="OK"})"}) {
    EXPECT_GT(Metric(series), 0) << series;
  }

  const std::string metrics = Curl({Url("/metrics")}).out;
  const Outcome lint =
      RunCommand({"sh", "-c", "promtool check metrics <\"$0\"", dir_.Write("metrics", metrics)});
  EXPECT_EQ(lint.status, 0) << lint.err;

  const std::string rules = Adapted("profd.rules.yml");
  const std::string manual = Must(ReadFile(SourcePath("docs/monitoring.md")));
  const std::regex name("profd_[a-z_]+");
  for (std::sregex_iterator each(rules.begin(), rules.end(), name), end; each != end; ++each) {
    // That one appears once the history has had time to show its rate.
    if (each->str() == "profd_history_projected_retention_seconds") continue;
    EXPECT_TRUE(Has(metrics, "# TYPE " + each->str() + " ")) << each->str();
  }
  for (std::string_view line : Split(metrics, '\n')) {
    if (TakeWord(line) != "#" || TakeWord(line) != "TYPE") continue;
    const std::string metric(TakeWord(line));
    EXPECT_TRUE(Has(manual, "`" + metric.substr(std::string_view("profd_").size()))) << metric;
  }
}

TEST_F(Monitoring, AnAlertFromPrometheusBecomesExactlyOneCapture) {
  Daemon daemon(Settings());
  Child load({WorkloadPath("spin_a"), "300"});
  load.Wait();

  const std::string prometheus_address = Loopback(ReservePort());
  const std::string alertmanager_address = Loopback(ReservePort());
  dir_.Write("prometheus.yml", Adapted("prometheus.yml", {{"127.0.0.1:9464", address_},
                                                          {"127.0.0.1:9093", alertmanager_address},
                                                          {"15s", "1s"}}));
  dir_.Write("alertmanager.yml",
             Adapted("alertmanager.yml",
                     {{"127.0.0.1:9464", address_},
                      {"/etc/prometheus/profd.token", token_file_},
                      {"send_resolved: false", "send_resolved: true"},
                      {"group_interval: 30s", "group_interval: 1s\n      repeat_interval: 1s"}}));
  dir_.Write("profd.rules.yml", Adapted("profd.rules.yml"));
  // It fires from the first scrape until profd is reloaded, even across a missed scrape.
  dir_.Write("test.rules.yml", R"(groups:
  - name: test
    rules:
      - alert: NeverReloaded
        expr: max_over_time(profd_reloads_total[10m]) == 0
        labels: {profile: "true"}
)");
  const Child alertmanager(
      {"prometheus-alertmanager", "--config.file=alertmanager.yml", "--storage.path=alertmanager",
       "--cluster.listen-address=", "--web.listen-address=" + alertmanager_address},
      dir_.path());
  const Child prometheus(
      {"prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=prometheus",
       "--rules.alert.resend-delay=1s", "--web.listen-address=" + prometheus_address},
      dir_.path());

  ASSERT_TRUE(Eventually([&] { return Metric(R"(profd_alerts_total{outcome="repeated"})") >= 2; }))
      << prometheus.err() << alertmanager.err();
  const std::string query = "http://" + prometheus_address + "/api/v1/query";
  EXPECT_EQ(Jq(".data.result[0].value[1]",
               Curl({query, "-d", "query=max_over_time(profd_recording[10m])"}).out),
            "1");
  daemon.process().Signal(SIGHUP);
  ASSERT_TRUE(Eventually([&] { return Metric(R"(profd_alerts_total{outcome="resolved"})") >= 1; }));

  ASSERT_EQ(Captures(daemon, "length"), "1");
  EXPECT_EQ(Captures(daemon, ".[0].trigger"), "NeverReloaded");
  EXPECT_EQ(Captures(daemon, ".[0].labels.instance"), address_);
  ASSERT_TRUE(Eventually([&] { return Captures(daemon, ".[0].state") == "STATE_READY"; }));
  const std::string file = daemon.dir() / "alert.data";
  OutputOf(daemon.Profctl(
      {"get", Captures(daemon, ".[0].id"), "--pid", std::to_string(load.pid()), "-o", file}));
  EXPECT_GT(std::ranges::count_if(SamplesOf(PerfScript(file), load.pid()),
                                  [](const auto& sample) { return sample.HasSymbol("hot_a"); }),
            100);
}

TEST_F(Monitoring, RefusalsRepeatsAndRestartsAddNoCapture) {
  Daemon daemon(Settings());
  const std::string body = Webhook({"here"});
  EXPECT_TRUE(Post(body, "another-token").ends_with("401"));
  EXPECT_PRED2(Has, Post("{"), "the body is not JSON");
  EXPECT_TRUE(Post("{").ends_with("400"));
  EXPECT_TRUE(Post(body + std::string(1 << 20, ' ')).ends_with("413"));
  EXPECT_EQ(Metric(R"(profd_webhook_requests_total{code="413"})"), 1);
  EXPECT_EQ(Captures(daemon, "length"), "0");

  // The members of an Alertmanager cluster may all send the same notice at once.
  const std::string url = Url("/alertmanager");
  Curl(
      {"--parallel", "--parallel-immediate", "--oauth2-bearer", kToken, "-d", body, url, url, url});
  EXPECT_EQ(Metric(R"(profd_alerts_total{outcome="captured"})"), 1);
  EXPECT_EQ(Metric(R"(profd_alerts_total{outcome="repeated"})"), 2);
  daemon.Stop(SIGKILL);
  daemon.Start(Settings());
  EXPECT_EQ(Post(body), "Slow: repeated: " + Captures(daemon, ".[0].id") + "\n200");
  EXPECT_EQ(Captures(daemon, "length"), "1");
}

TEST_F(Monitoring, AReloadTurnsTheWebhookOnOverTls) {
  CertificateAuthority authority;
  const Certificate pair = authority.IssueServer();
  Daemon daemon({"http.listen=" + address_, "http.tls.cert=" + pair.cert,
                 "http.tls.key=" + pair.key, kCheap});
  const auto post = [&] {
    return Curl({"--cacert", authority.ca(), "--oauth2-bearer", kToken, "-d", Webhook({"here"}),
                 "https://" + address_ + "/alertmanager"})
        .out;
  };
  EXPECT_PRED2(Has, post(), "the webhook is off");
  daemon.dir().Write("profd.toml", "http.token_file = '" + token_file_ + "'\n");
  daemon.process().Signal(SIGHUP);
  EXPECT_TRUE(Eventually([&] { return Has(post(), "captured"); }));
}

TEST_F(Monitoring, AlertsAreForwardedOverMutualTlsToListedHostsOnly) {
  CertificateAuthority authority;
  const int port = ReservePort();
  const std::string live = Loopback(port);
  const std::string dead = Loopback(ReservePort());
  const Daemon target(authority.ServerSettings(port) +
                      Argv{"server.tls.readers=['receiver']", kCheap});
  const auto present = [&](const Certificate& pair) {
    dir_.Write("cert", Must(ReadFile(pair.cert)));
    dir_.Write("key", Must(ReadFile(pair.key)));
  };
  present(authority.Issue("stranger"));
  const Daemon receiver(
      Settings() +
      Argv{fmt::format("alerts.forward.hosts=['{}', '{}']", live, dead),
           "alerts.forward.tls.cert=" + dir_ / "cert", "alerts.forward.tls.key=" + dir_ / "key",
           "alerts.forward.tls.ca=" + dir_.Write("ca", Must(ReadFile(authority.ca())))});

  EXPECT_PRED2(Has, Post(Webhook({live})), "refused on " + live);
  present(authority.Issue("receiver"));
  // The same daemon would answer at this name, which its certificate has too.
  const std::string unlisted = Post(Webhook({fmt::format("localhost:{}", port)}));
  EXPECT_TRUE(unlisted.ends_with("matches none of alerts.forward.hosts\n422")) << unlisted;
  dir_.Write("ca", Must(ReadFile(CertificateAuthority("Another CA").ca())));
  EXPECT_PRED2(Has, Post(Webhook({live})), "failed on " + live);
  dir_.Write("ca", Must(ReadFile(authority.ca())));
  EXPECT_EQ(Captures(target, "length"), "0");

  const std::string body = Webhook({dead, live});
  const std::string answer = Post(body);
  EXPECT_PRED2(Has, answer, "failed on " + dead);
  EXPECT_PRED2(Has, answer, "captured on " + live);
  EXPECT_TRUE(answer.ends_with("503"));
  EXPECT_PRED2(Has, Post(body), "repeated on " + live);
  EXPECT_EQ(Captures(target, "map(.cause + .labels.instance) | join(\" \")"), "CAUSE_ALERT" + live);
  EXPECT_EQ(Captures(receiver, "length"), "0");
}

TEST_F(Monitoring, AForwardedAlertWaitsForAStalledHostAndNeverDelaysAStop) {
  CertificateAuthority authority;
  const int port = ReservePort();
  Daemon target(authority.ServerSettings(port) + Argv{kCheap});
  const Certificate client = authority.Issue("receiver");
  Daemon receiver(Settings() + Argv{"alerts.forward.hosts=['" + Loopback(port) + "']",
                                    "alerts.forward.tls.cert=" + client.cert,
                                    "alerts.forward.tls.key=" + client.key,
                                    "alerts.forward.tls.ca=" + authority.ca()});
  const auto connected = [&] {
    return !OutputOf({"ss", "-Htn", "state", "established", "dst", Loopback(port)}).empty();
  };
  const auto post_to_stalled_host = [&] {
    EXPECT_TRUE(Eventually([&] { return !connected(); }));
    target.process().Signal(SIGSTOP);
    auto curl =
        std::make_unique<Child>(Argv{"curl", "-qsS", "--noproxy", "*", "--oauth2-bearer", kToken,
                                     "-d", Webhook({Loopback(port)}), Url("/alertmanager")});
    EXPECT_TRUE(Eventually(connected));  // In the stopped daemon's backlog.
    return curl;
  };

  const auto first = post_to_stalled_host();
  EXPECT_EQ(Curl({Url("/healthz")}).out, "ok\n");
  target.process().Signal(SIGCONT);
  EXPECT_PRED2(Has, first->Wait().out, "captured on");

  const auto second = post_to_stalled_host();
  const Outcome stopped = receiver.Stop(SIGTERM);
  EXPECT_EQ(stopped.status, 0);
  EXPECT_PRED2(Has, stopped.err, "failed on " + Loopback(port) + ": CANCELLED");
}

TEST(PythonExample, SavesASnapshotThatPerfReads) {
  const Daemon daemon(Argv{kCheap});
  const std::string modules = daemon.dir() / "generated";
  Must(MakeDirectories(modules));
  Argv protoc = {"protoc", "-I" + SourcePath("proto"), "--python_out=" + modules,
                 "--grpc_out=" + modules, "--plugin=protoc-gen-grpc=/usr/bin/grpc_python_plugin"};
  for (const auto& proto : std::filesystem::directory_iterator(SourcePath("proto/profd/v1"))) {
    protoc.push_back(proto.path());
  }
  OutputOf(protoc);
  const auto example = [&](const std::string& socket, const std::string& file) {
    return RunCommand({"env", "PYTHONPATH=" + modules, SourcePath("deploy/examples/snapshot.py"),
                       "--socket", socket, "--seconds", "600", file});
  };

  Child load({WorkloadPath("spin_a"), "300"});
  load.Wait();
  const std::string file = daemon.dir() / "python.data";
  const Outcome saved = example(daemon.socket(), file);
  ASSERT_EQ(saved.status, 0) << saved.err;
  EXPECT_PRED2(Has, example(daemon.dir() / "absent.sock", file).err, "UNAVAILABLE");
  EXPECT_GT(PerfScript(file, {"--pid", std::to_string(load.pid())}).size(), 100U);
}

}  // namespace
}  // namespace profd::test
