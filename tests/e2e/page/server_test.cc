// The server of `profctl ui`, with curl as its client.
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>

#include "e2e/client/desk.h"
#include "e2e/page/stage.h"

namespace profd::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;
using testing::StartsWith;

// The body, and then the status.
std::string Curl(const Argv& arguments) {
  return RunCommand(Argv{"curl", "-s", "--noproxy", "*", "-w", "%{http_code}"} + arguments).out;
}

class UiServer : public testing::Test {
 protected:
  Argv Post(const Ui& ui, const std::string& route, const std::string& body = "{}") const {
    return {"-H", "Authorization: Bearer " + ui.token(), "-d", body, ui.origin() + "/api/" + route};
  }

  Daemon daemon_{{"sampling.frequency=9", "sampling.stacks=none"}};
};

TEST_F(UiServer, NeedsItsToken) {
  const Ui ui(daemon_, {});
  const Ui other(daemon_, {});
  EXPECT_THAT(ui.address(),
              testing::MatchesRegex(R"(http://127\.0\.0\.1:[0-9]+/\?token=[0-9a-f]{32})"));
  EXPECT_THAT(Curl({ui.address()}), EndsWith("</html>\n200"));
  EXPECT_THAT(Curl(Post(ui, "held")), EndsWith("200"));
  for (const char* query : {"/", "/?token=", "/?token=0"})
    EXPECT_THAT(Curl({ui.origin() + query}), EndsWith("403"));
  for (const std::string route : {"held", "browse", "explain", "download", "keep"}) {
    const std::string url = ui.origin() + "/api/" + route;
    EXPECT_THAT(Curl({"-d", "{}", url}), EndsWith("403"));
    EXPECT_THAT(Curl({"-H", "Authorization: Bearer " + other.token(), "-d", "{}", url}),
                EndsWith("403"));
  }
}

TEST_F(UiServer, RefusesOtherHostsAndOrigins) {
  const Ui ui(daemon_, {});
  for (const char* header :
       {"Host: example.test", "Host: 127.0.0.1.example.test:80",
        "Host:", "Origin: http://example.test", "Origin: null", "Origin: http://127.0.0.1:1"}) {
    EXPECT_THAT(Curl(Argv{"-H", header} + Post(ui, "held")), EndsWith("403")) << header;
    EXPECT_THAT(Curl({"-H", header, ui.address()}), EndsWith("403")) << header;
  }
  // As through a tunnel.
  EXPECT_THAT(Curl(Argv{"-H", "Host: localhost:8080", "-H", "Origin: http://localhost:8080"} +
                   Post(ui, "held")),
              EndsWith("200"));
}

TEST_F(UiServer, GivesABrowserATokenThatWorksOnce) {
  const std::string browser = daemon_.dir().Write(
      "browser", "#!/bin/sh\necho \"$1\" >\"$0.part\" && mv \"$0.part\" \"$0.got\"\n");
  chmod(browser.c_str(), 0755);
  Ui ui(Argv{"env", "BROWSER=" + browser} + daemon_.Profctl({"ui"}));
  ASSERT_TRUE(Eventually([&] { return ReadFile(browser + ".got").ok(); }));
  const std::string given(Trim(Must(ReadFile(browser + ".got"))));
  EXPECT_THAT(given, StartsWith(ui.origin()));
  EXPECT_THAT(given, testing::Not(HasSubstr(ui.token())));
  EXPECT_THAT(Curl({"-H", "Authorization: Bearer " + given.substr(given.find('=') + 1), "-d", "{}",
                    ui.origin() + "/api/held"}),
              EndsWith("403"));
  EXPECT_THAT(Curl({"-L", given}), EndsWith("</html>\n200"));
  EXPECT_THAT(Curl({"-L", given}), EndsWith("403"));
  EXPECT_THAT(ui.process().err(), HasSubstr("opened twice"));
}

TEST_F(UiServer, NamesWhatIsWrongWithARequest) {
  const Ui ui(daemon_, {});
  EXPECT_THAT(Curl(Post(ui, "browse", "[")), StartsWith("not a BrowseRequest in JSON"));
  EXPECT_EQ(Curl(Post(ui, "browse", R"({"slices": 10001})")),
            "slices is 10001; the most is 10000\n400");
  EXPECT_THAT(
      Curl(Post(
          ui, "browse",
          R"({"window": {"since": "2001-01-01T00:00:00Z", "until": "2001-01-02T00:00:00Z"}})")),
      EndsWith("404"));
  EXPECT_THAT(Curl(Post(ui, "browse", std::string(70'000, ' '))), EndsWith("413"));
  EXPECT_THAT(Curl(Post(ui, "delete")), EndsWith("404"));
}

// Such a query waits in the daemon for as long as it is not cancelled.
TEST_F(UiServer, CancelsTheDaemonsQueryWhenItsClientLeaves) {
  const Ui ui(daemon_, {});
  const auto cancelled = [&] {
    return daemon_.StatusNumber(R"([.server.calls[] | select(.code == "CANCELLED")] | length)");
  };
  int asked = 0;
  for (const std::string route : {"browse", "explain", "download"}) {
    Curl(Argv{"--max-time", "3"} +
         Post(ui, route, R"({"window": {"last": "1s", "after": "1800s"}})"));
    ++asked;
    ASSERT_TRUE(Eventually([&] { return cancelled() == asked; })) << route;
  }
}

TEST_F(UiServer, DoesNotStartOnBadOptions) {
  const Ui running(daemon_, {});
  const std::string taken = running.origin().substr(running.origin().rfind(':') + 1);
  const std::tuple<Argv, int, const char*> cases[] = {
      {{"--listen", "0.0.0.0:0"}, 2, "is not a loopback address"},
      {{"--listen", "eighty"}, 2, "is not a port"},
      {{"--listen", taken}, 1, "Address already in use; change --listen"},
      {{"--pid", "1,2"}, 2, "takes one value of --pid"},
      {{"--capture", "2001"}, 1, "2001"},
      {{"-i", daemon_.dir() / "absent"}, 1, "No such file"}};
  for (const auto& [options, status, message] : cases) {
    const Outcome outcome = daemon_.Ctl(Argv{"ui", "--no-browser"} + options);
    EXPECT_EQ(outcome.status, status) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_EQ(RunCommand({BuildPath("bin/profctl"), "ui", "--socket", daemon_.dir() / "none"}).status,
            3);
}

}  // namespace
}  // namespace profd::test
