#include <gmock/gmock.h>

#include "daemon/serve/http/router.h"
#include "daemon/serve/http/scrape_query.h"
#include "profd/v1/snapshot.pb.h"
#include "support/check.h"
#include "support/complaint.h"
#include "support/paths.h"

namespace profd::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Pair;

std::string FilterOf(std::string_view query) {
  return Must(ParseScrapeQuery(query)).filter.ShortDebugString();
}

TEST(ScrapeQuery, TakesTheLengthAsGoDoes) {
  EXPECT_EQ(Must(ParseScrapeQuery("")).length, 30 * kSecond);
  EXPECT_EQ(Must(ParseScrapeQuery("seconds=14&seconds=9&")).length, 14 * kSecond);
}

TEST(ScrapeQuery, TakesTheFiltersOfProfctl) {
  EXPECT_EQ(FilterOf("pid=1,2&pid=3&tid=4"), "pids: 1 pids: 2 pids: 3 tids: 4");
  EXPECT_EQ(FilterOf("cpu=0-1%2C5"), "cpus: 0 cpus: 1 cpus: 5");
  EXPECT_EQ(FilterOf("unit=api,+db&user=www"), R"(units: "api" units: "db" users: "www")");
  EXPECT_EQ(FilterOf("comm=a,b+%ff&function=f%3Cx,y%3E"),
            R"(comms: "a,b \\xff" functions: "f<x,y>")");
  EXPECT_EQ(FilterOf("no-kernel&inline=true&waits=0"), "no_kernel: true inlined: true");
  EXPECT_EQ(FilterOf("no_kernel=1&wall=1"), "no_kernel: true measure: MEASURE_WALL");
  EXPECT_EQ(FilterOf("waits=1&reason=lock"), R"(measure: MEASURE_WAITS reasons: "lock")");
}

TEST(ScrapeQuery, KnowsTheTypeOfEveryFilter) {
  using Field = google::protobuf::FieldDescriptor;
  for (int i = 0; i < v1::Filter::descriptor()->field_count(); ++i) {
    const Field& field = *v1::Filter::descriptor()->field(i);
    const bool list = field.type() == Field::TYPE_STRING || field.type() == Field::TYPE_INT32;
    const bool flag = field.type() == Field::TYPE_BOOL || field.name() == "measure";
    EXPECT_TRUE(field.is_repeated() ? list : flag) << field.name();
  }
}

TEST(ScrapeQuery, NamesWhatIsWrong) {
  for (const auto& [query, complaint] : std::map<std::string, std::string>{
           {"seconds=0", "from 1 to 600"},
           {"seconds=601", "from 1 to 600"},
           {"seconds=1.5", "seconds=1.5: it takes a whole number"},
           {"units=api", "no such parameter; there are seconds, cgroup, comm"},
           {"unit=", "unit=: it needs a value"},
           {"unit=+", "has an empty value"},
           {"comm", "it needs a value"},
           {"pid=nginx", "names go with comm"},
           {"cpu=3-1", "write a list such as 0-3,8"},
           {"reason=nap", "not one of cpu"},
           {"waits=maybe", "it takes 1 or 0"},
           {"waits=", "it takes 1 or 0"},
           {"waits&wall", "either waits or wall"},
           {"comm=100%", "write a % as %25"},
           {"%1b=%0a", R"(\x1b=\x0a: there is no such)"}}) {
    EXPECT_TRUE(Complains(ParseScrapeQuery(query), complaint)) << query;
  }
}

TEST(ScrapeWindows, JoinsOnlyWhatOneClientAsksInARow) {
  ScrapeWindows windows;
  const auto begin_after = [&](const char* client, Nanos pause, Nanos length) {
    windows.NoteAnswered("alloy", kHour, kHour);
    return windows.Begin(client, kHour + pause, length) - kHour;
  };
  EXPECT_EQ(begin_after("alloy", kSecond, 14 * kSecond), 0);
  EXPECT_EQ(windows.Begin("alloy", kHour + kSecond, 14 * kSecond), kHour + kSecond);
  EXPECT_EQ(begin_after("other", kSecond, 14 * kSecond), kSecond);
  EXPECT_EQ(begin_after("alloy", kSecond, 2 * kSecond), kSecond);
  EXPECT_EQ(begin_after("alloy", 4 * kSecond, kMinute), 4 * kSecond);
  // The time that an overloaded host takes to answer is no pause.
  windows.NoteAnswered("parca", kHour, kHour + 9 * kSecond);
  EXPECT_EQ(windows.Begin("parca", kHour + 9 * kSecond, 10 * kSecond), kHour);
}

class ScrapeRoute : public testing::Test {
 protected:
  static HttpRequest Get(const std::string& authorization) {
    return {.method = "GET",
            .path = "/debug/pprof/profile",
            .authorization = authorization,
            .query = "seconds=1"};
  }
  // 0 if the request goes on.
  unsigned Refusal(const HttpRequest& request) {
    return router_.OnHeader(request).value_or(HttpResponse{0}).status;
  }

  TempDir dir_;
  std::function<Result<v1::SnapshotSummary>(Sink&)> write_;
  HttpRouter router_{
      {dir_.Write("token", "hook"), {}, dir_.Write("read", "secret\n")},
      {.write_profile = [this](const ProfileRequest&, Sink& sink) { return write_(sink); }}};
};

TEST_F(ScrapeRoute, TakesItsOwnTokenAsABearerOrAPassword) {
  // "me:secret", ":secret" and "u:secret".
  for (const char* right :
       {"Bearer secret", "Basic bWU6c2VjcmV0", "Basic OnNlY3JldA==", "basic dTpzZWNyZXQ="}) {
    EXPECT_EQ(Refusal(Get(right)), 0) << right;
  }
  // "secret", "secret:" and "me:hook".
  for (const char* wrong : {"", "Bearer hook", "Basic", "Basic secret", "Basic c2VjcmV0",
                            "Basic c2VjcmV0Og==", "Basic bWU6aG9vaw==", "Basic ===="}) {
    EXPECT_EQ(Refusal(Get(wrong)), 401) << wrong;
  }
  EXPECT_EQ(Refusal({"POST", "/alertmanager", "Bearer secret"}), 401);
  EXPECT_EQ(Refusal({"HEAD", "/debug/pprof/profile", "Bearer secret"}), 405);
}

TEST_F(ScrapeRoute, FollowsTheTokenFile) {
  using namespace std::string_literals;
  for (const std::string& saved : {"new"s, "\xef\xbb\xbfnew\r\n"s, "\xff\xfen\0e\0w\0\r\0\n\0"s}) {
    dir_.Write("read", saved);
    EXPECT_EQ(Refusal(Get("Bearer new")), 0);
    EXPECT_EQ(Refusal(Get("Bearer secret")), 401);
  }
  dir_.Write("read", "\n");
  EXPECT_EQ(Refusal(Get("Bearer ")), 503);
  router_.Reconfigure({dir_ / "token"});
  EXPECT_EQ(Refusal(Get("Bearer hook")), 404);
}

TEST_F(ScrapeRoute, RefusesAProfileThatIsTooLarge) {
  write_ = [](Sink& sink) -> Result<v1::SnapshotSummary> {
    while (true) PROFD_TRY(sink.Write(std::string(kMiB, 'x')));
  };
  const HttpResponse response = router_.OnBody(Get(""));
  EXPECT_EQ(response.status, 400);
  EXPECT_THAT(response.body, HasSubstr("over 32 MiB; ask for fewer seconds"));
  EXPECT_THAT(response.headers, Contains(Pair("X-Go-Pprof", "1")));
}

}  // namespace
}  // namespace profd::test
