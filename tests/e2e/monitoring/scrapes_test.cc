// /debug/pprof/profile of the real daemon, read by Go's pprof and by curl.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <csignal>
#include <list>

#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/certificates.h"
#include "support/check.h"
#include "support/daemon.h"

namespace profd::test {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr char kReadToken[] = "made-up-token";

// The fields of a protobuf message as they are on the wire, since pprof renumbers what it reads.
struct WireFields {
  explicit WireFields(std::string_view bytes) {
    for (ByteReader in(bytes); in.ok() && !in.empty();) {
      const uint64_t tag = in.Varint();
      if (tag % 8 == 0) {
        numbers[tag / 8] = in.Varint();
      } else {
        messages[tag / 8].emplace_back(in.String());
      }
    }
  }
  std::map<uint64_t, uint64_t> numbers;
  std::map<uint64_t, std::vector<std::string>> messages;
};

class Scrapes : public testing::Test {
 protected:
  Argv Settings() const {
    return {"http.listen=" + address_, "sampling.stacks=fp",
            "http.read_token_file=" + dir_.Write("token", std::string(kReadToken) + "\n")};
  }

  std::string Url(const std::string& query, const std::string& start = "http://") const {
    return start + address_ + "/debug/pprof/profile?" + query;
  }
  std::string UrlWithToken(const std::string& query, const std::string& scheme = "http") const {
    return Url(query, fmt::format("{}://me:{}@", scheme, kReadToken));
  }

  static Argv Curl(const Argv& arguments) {
    return Argv{"curl", "-qsS", "--noproxy", "*", "--oauth2-bearer", kReadToken} + arguments;
  }
  std::string Get(const std::string& path) const {
    return OutputOf(Curl({"-f", "http://" + address_ + path}));
  }
  Outcome Pprof(const Argv& arguments, const std::string& ca = "") const {
    return RunCommand(
        Argv{"env", "PPROF_TMPDIR=" + dir_.path(), "SSL_CERT_FILE=" + ca, "go", "tool", "pprof"} +
        arguments);
  }
  std::string Fetch(const std::string& query) const {
    OutputOf(Curl({"-fo", dir_ / "fetched", Url(query)}));
    return dir_ / "fetched";
  }
  static WireFields Unzipped(const std::string& file) {
    return WireFields(OutputOf({"gzip", "-dc", file}));
  }

  TempDir dir_;
  const std::string address_ = "127.0.0.1:" + std::to_string(ReservePort());
};

TEST_F(Scrapes, GoPprofFetchesAFilteredProfileOverTls) {
  CertificateAuthority authority;
  const Certificate host = authority.IssueServer();
  Daemon daemon(Settings() + Argv{"http.tls.cert=" + host.cert, "http.tls.key=" + host.key});
  const Child wanted({WorkloadPath("spin_a"), "600000"});
  const Child other({WorkloadPath("spin_b"), "600000"});
  const auto top = [&](const std::string& query) {
    return Pprof({"-top", UrlWithToken(query, "https")}, authority.ca());
  };
  const std::string query = fmt::format("seconds=1&pid={}", wanted.pid());
  Outcome shown;
  ASSERT_TRUE(Eventually([&] { return Contains((shown = top(query)).out, "hot_a"); })) << shown.err;
  EXPECT_THAT(shown.out, HasSubstr("Type: cpu"));
  EXPECT_THAT(shown.out, HasSubstr("Duration: 1s"));
  EXPECT_THAT(shown.out, Not(HasSubstr("hot_b")));
  EXPECT_THAT(daemon.process().err(), HasSubstr("audit: scraper 127.0.0.1 took a profile of "));

  EXPECT_THAT(top("pid=me").err, HasSubstr("400 Bad Request - pid=me: it takes IDs"));
  dir_.Write("token", "another");
  EXPECT_THAT(top(query).err, HasSubstr("401 Unauthorized - send the token"));
  EXPECT_TRUE(daemon.process().AwaitOutput("audit: scraper 127.0.0.1 was refused a profile"));
}

TEST_F(Scrapes, SourceLinesAreReadOnlyOnRequest) {
  const Daemon daemon(Settings());
  const Child load({WorkloadPath("demo_load")});
  const auto has_lines = [&](const std::string& more) {
    const std::string query = fmt::format("seconds=1&pid={}{}", load.pid(), more);
    return Contains(OutputOf({"go", "tool", "pprof", "-raw", Fetch(query)}), "demo_load.c:");
  };
  EXPECT_TRUE(Eventually([&] { return has_lines("&inline=1"); }));
  EXPECT_FALSE(has_lines(""));
}

TEST_F(Scrapes, WaitsCanBeScraped) {
  const Daemon daemon(Settings());
  const Child sleeper({"sleep", "600"});
  const std::string url = UrlWithToken(fmt::format("seconds=1&waits=1&pid={}", sleeper.pid()));
  EXPECT_TRUE(Eventually([&] { return Contains(Pprof({"-raw", url}).out, "reason:[sleep]"); }));
}

TEST_F(Scrapes, AWindowWithoutSamplesIsAValidProfile) {
  const Daemon daemon(Settings());
  const std::string head = OutputOf(Curl({"-fD-", "-o", dir_ / "none", Url("seconds=1&comm=nil")}));
  EXPECT_THAT(head, HasSubstr("Content-Type: application/octet-stream\r\n"));
  const Outcome raw = Pprof({"-raw", dir_ / "none"});
  EXPECT_THAT(raw.out, HasSubstr("PeriodType: cpu nanoseconds"));
  EXPECT_THAT(raw.out, HasSubstr("samples/count cpu/nanoseconds[dflt]\nLocations")) << raw.err;
}

TEST_F(Scrapes, IdsCountUpAsParcaDemands) {
  const Daemon daemon(Settings());
  const Child copy({"dd", "if=/dev/zero", "of=/dev/null", "bs=64k"});
  const Child spin({WorkloadPath("spin_a"), "600000"});
  const std::string query = fmt::format("seconds=1&pid={},{}", copy.pid(), spin.pid());
  const WireFields profile = Unzipped(Fetch(query));
  for (const uint64_t mappings_locations_functions : {3, 4, 5}) {
    const std::vector<std::string>& table = profile.messages.at(mappings_locations_functions);
    EXPECT_GT(table.size(), 1);
    for (size_t i = 0; i < table.size(); ++i) EXPECT_EQ(WireFields(table[i]).numbers[1], i + 1);
  }
}

TEST_F(Scrapes, ConsecutiveWindowsMeet) {
  constexpr uint64_t kTime = 9;
  constexpr uint64_t kDuration = 10;
  const Daemon daemon(Settings());
  const std::string url = Url("seconds=2&comm=nil");
  // A stall of this machine between the two is a pause, which is not bridged.
  EXPECT_TRUE(Eventually([&] {
    OutputOf(Curl({"-fo", dir_ / "first", url, "-o", dir_ / "second", url}));
    WireFields first = Unzipped(dir_ / "first");
    EXPECT_EQ(first.numbers[kDuration], 2 * kSecond);
    return Unzipped(dir_ / "second").numbers[kTime] ==
           first.numbers[kTime] + first.numbers[kDuration];
  }));
}

TEST_F(Scrapes, HolesAreDeclared) {
  const Daemon daemon(Settings() + Argv{"waits.frequency=0"});
  EXPECT_THAT(OutputOf(Curl({"-fD-", "-o", dir_ / "waits", Url("seconds=1&waits=1")})),
              testing::ContainsRegex("Profd-Holes: [a-z_, ]*no_waits"));
  EXPECT_THAT(Pprof({"-comments", dir_ / "waits"}).out, HasSubstr("hole: no_waits for 1.000s"));
  const std::string metrics = Get("/metrics");
  EXPECT_THAT(metrics, HasSubstr("\nprofd_incomplete_profiles_total 1\n"));
  EXPECT_THAT(metrics, HasSubstr("\nprofd_profile_requests_total{code=\"200\"} 1\n"));
}

TEST_F(Scrapes, TooManyOfThemHoldUpNothingElse) {
  Daemon daemon(Settings() + Argv{"server.max_exports=1", "http.token_file=" + dir_ / "token"});
  std::list<Child> scrapers;
  for (int i = 0; i < 12; ++i) scrapers.emplace_back(Curl({Url("seconds=600")}));
  ASSERT_TRUE(Eventually([&] {
    return Contains(Get("/metrics"), "\nprofd_profile_requests_total{code=\"429\"} 4\n");
  }));
  EXPECT_EQ(Get("/healthz"), "ok\n");
  EXPECT_EQ(daemon.Ctl({"top", "--last", "1s"}).status, 0);
  OutputOf(Curl({"-fd", R"({"version":"4","alerts":[]})", "http://" + address_ + "/alertmanager"}));

  // Clients that have left make room, and those that stay do not delay a stop.
  scrapers.clear();
  EXPECT_TRUE(Eventually([&] {
    return RunCommand(Curl({"-fo", dir_ / "next", Url("seconds=1&comm=nil")})).status == 0;
  }));
  for (int i = 0; i < 9; ++i) scrapers.emplace_back(Curl({"-f", Url("seconds=600")}));
  ASSERT_TRUE(Eventually([&] { return !std::ranges::all_of(scrapers, &Child::Running); }));
  EXPECT_EQ(daemon.Stop(SIGTERM).status, 0);
}

TEST_F(Scrapes, AReloadTurnsThemOn) {
  Daemon daemon({"http.listen=" + address_, "sampling.stacks=fp"});
  const Argv fetch = Curl({"-w", "%{http_code}", "-o", dir_ / "body", Url("seconds=1&comm=nil")});
  EXPECT_EQ(OutputOf(fetch), "404");
  daemon.dir().Write("profd.toml",
                     "http.read_token_file = '" + dir_.Write("token", kReadToken) + "'");
  daemon.process().Signal(SIGHUP);
  EXPECT_TRUE(Eventually([&] { return OutputOf(fetch) == "200"; }));
}

}  // namespace
}  // namespace profd::test
