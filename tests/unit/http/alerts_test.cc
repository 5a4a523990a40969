// From the webhook's body to the API's requests, with a stand-in for the API.
#include <google/protobuf/util/time_util.h>
#include <gtest/gtest.h>

#include <random>

#include "daemon/keep/captures/capture.h"
#include "daemon/serve/http/alert_route.h"
#include "daemon/serve/http/router.h"
#include "daemon/serve/http/webhook.h"
#include "lib/base/text.h"
#include "profd/v1/capture.pb.h"
#include "profd/v1/status.pb.h"
#include "support/check.h"
#include "support/paths.h"

namespace profd::test {
namespace {

using google::protobuf::util::TimeUtil;

constexpr Nanos kNoon = 1772366400 * kSecond;  // 2026-03-01T12:00:00Z

std::string AlertJson(const std::string& labels = R"("alertname":"Slow")",
                      const std::string& start = "2026-03-01T12:00:00Z",
                      const std::string& status = "firing") {
  return R"({"status":")" + status + R"(","labels":{)" + labels + R"(},"startsAt":")" + start +
         R"(","annotations":{"summary":"It is slow."}})";
}

std::string Body(const std::string& alerts) {
  return R"({"version":"4","alerts":[)" + alerts + "]}";
}

bool Has(const std::string& text, const std::string& part) { return text.find(part) != text.npos; }

TEST(Webhook, ReadsTimesWithFractionsAndZones) {
  const auto alerts = Must(ParseWebhook(Body(AlertJson("", "2026-03-01T13:00:00.25+01:00") + "," +
                                             AlertJson("", "0001-01-01T00:00:00Z"))));
  ASSERT_EQ(alerts.size(), 2U);
  EXPECT_EQ(alerts[0].wall_start, kNoon + 250 * kMillisecond);
  EXPECT_EQ(alerts[0].name, "alert");
  EXPECT_EQ(alerts[1].wall_start, 0);
}

TEST(Webhook, NamesTheFieldThatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "not JSON"},
      {Body(AlertJson()).substr(0, 40), "not JSON"},
      {"[]", "\"alerts\" array"},
      {R"({"alerts":{}})", "\"alerts\" array"},
      {Body("7"), "alerts[0]: an alert must be an object"},
      {Body(AlertJson() + "," + AlertJson(R"("a":1)")), "alerts[1]: labels.a must be a string"},
      {Body(AlertJson("", "noon")), "startsAt"},
      {Body(AlertJson("", "2026-03-01T12:00:00Z", "pending")), "status"},
      {Body(R"({"status":"firing"})"), "labels must be an object"},
      {std::string(100000, '['), "nested"},
  };
  for (const auto& [body, reason] : cases) {
    const auto alerts = ParseWebhook(body);
    ASSERT_FALSE(alerts.ok()) << reason;
    EXPECT_PRED2(Has, alerts.error().message, reason);
  }
}

TEST(Webhook, MayBeNestedSixteenDeep) {
  const auto nested = [](size_t depth) {
    return R"({"alerts":[],"note":"[[\"[[","more":)" + std::string(depth - 1, '[') + "1" +
           std::string(depth - 1, ']') + "}";
  };
  EXPECT_TRUE(ParseWebhook(nested(16)).ok());
  EXPECT_PRED2(Has, ParseWebhook(nested(17)).error().message, "nested more than 16 deep");
}

TEST(Webhook, TextIsPrintableAndCutBetweenCharacters) {
  std::string long_value = "x";
  for (int i = 0; i < 2000; ++i) long_value += "é";
  const Alert alert = Must(ParseWebhook(
      Body(AlertJson(R"("alertname":"a\u001b[2J\n","long":")" + long_value + "\""))))[0];
  EXPECT_EQ(alert.name, "a\\x1b[2J\\x0a");
  EXPECT_EQ(alert.labels.at("long"), long_value.substr(0, kMaxLabelValueBytes - 1));
}

TEST(Webhook, DamagedBodiesGiveAlertsOrAPrintableReason) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string body = Body(AlertJson());
    body[random() % body.size()] = static_cast<char>(random());
    const auto alerts = ParseWebhook(body);
    refused += !alerts.ok();
    const std::string text = alerts.ok() ? alerts->at(0).name : alerts.error().message;
    ASSERT_EQ(Printable(text), text);
  }
  EXPECT_GT(refused, 1000);
}

TEST(AlertRoute, ALabelOnlyChoosesAmongTheListedHosts) {
  const AlertsConfig::Forward forward{
      .hosts = {"web1.test:7443", "[::1]:7443", "db.test:7443", "db.test:7444"}};
  const auto route = [&](const std::string& instance) {
    return RouteAlert({{"instance", instance}}, forward, "self").value_or("refused");
  };
  EXPECT_EQ(route("web1.test:9100"), "web1.test:7443");
  EXPECT_EQ(route("WEB1.test"), "web1.test:7443");
  EXPECT_EQ(route("[::1]:9100"), "[::1]:7443");
  EXPECT_EQ(route("db.test:7444"), "db.test:7444");
  EXPECT_EQ(route("self:9100"), "");
  for (const std::string& other :
       {std::string("db.test:9100"), std::string("web1"), std::string("web1.test.other.test"),
        std::string("unix:/socket"), std::string(), std::string("web1.test\0x", 11)}) {
    EXPECT_EQ(route(other), "refused") << other;
  }
  EXPECT_PRED2(Has, RouteAlert({}, forward, "self").error().message, "no label \"instance\"");
  EXPECT_EQ(Must(RouteAlert({{"instance", "web1.test"}}, {}, "self")), "");
}

class Router : public testing::Test {
 protected:
  Router() {
    status_.set_recording(true);
    *status_.mutable_now() = TimeUtil::NanosecondsToTimestamp(kNoon + kMinute);
    AddBoot(0, kNoon - kHour, kNoon + kMinute);
  }

  void AddBoot(int index, Nanos oldest, Nanos newest) {
    v1::Boot& boot = *status_.add_boots();
    boot.set_index(index);
    *boot.mutable_oldest() = TimeUtil::NanosecondsToTimestamp(oldest);
    *boot.mutable_newest() = TimeUtil::NanosecondsToTimestamp(newest);
  }

  Result<v1::CreateCaptureResponse> Create(const v1::CreateCaptureRequest& request) {
    if (failure_) return *failure_;
    v1::CreateCaptureResponse response;
    for (const v1::CreateCaptureRequest& earlier : made_) {
      if (earlier.idempotency_key() == request.idempotency_key()) response.set_existed(true);
    }
    if (!response.existed()) made_.push_back(request);
    return response;
  }

  HttpResponse Send(const HttpRequest& request) {
    std::optional<HttpResponse> response = router_.OnHeader(request);
    if (!response) response = router_.OnBody(request);
    router_.OnAnswer(request, response->status);
    return *response;
  }

  HttpResponse Post(const std::string& alerts, const std::string& authorization = "Bearer one") {
    return Send({"POST", "/alertmanager", authorization, "127.0.0.1", Body(alerts)});
  }

  // Of the latest capture, relative to noon.
  std::pair<Nanos, Nanos> LastWindow() const {
    const v1::Window& window = made_.at(made_.size() - 1).window();
    return {TimeUtil::TimestampToNanoseconds(window.since()) - kNoon,
            TimeUtil::TimestampToNanoseconds(window.until()) - kNoon};
  }

  TempDir dir_;
  v1::GetStatusResponse status_;
  std::optional<Error> failure_;
  std::vector<v1::CreateCaptureRequest> made_;
  HttpRouter router_{{dir_.Write("token", "one\r\n")},
                     {[this] { return status_; },
                      [this](const auto& request, const auto&) { return Create(request); }}};
};

TEST_F(Router, KeepsFiveMinutesBeforeAndTenSecondsAfterWithTheLabels) {
  EXPECT_EQ(Post(AlertJson(R"("alertname":"Slow","team":"shop")")).status, 200U);
  EXPECT_EQ(LastWindow(), std::pair(-5 * kMinute, 10 * kSecond));
  EXPECT_EQ(made_[0].alert(), "Slow");
  EXPECT_EQ(made_[0].labels().at("team"), "shop");
  EXPECT_EQ(made_[0].note(), "It is slow.");
}

TEST_F(Router, OnlyANewFiringAddsACapture) {
  EXPECT_PRED2(Has, Post(AlertJson(R"("a":"1","b":"2")")).body, "captured");
  EXPECT_PRED2(Has, Post(AlertJson(R"("b":"2","a":"1")", "2026-03-01T13:00:00+01:00")).body,
               "repeated");
  EXPECT_PRED2(Has, Post(AlertJson(R"("c":"3")", "2026-03-01T12:00:00Z", "resolved")).body,
               "resolved");
  EXPECT_EQ(made_.size(), 1U);
  Post(AlertJson(R"("a":"1","b":"2")", "2026-03-01T12:00:30Z") + "," + AlertJson(R"("a":"2")"));
  EXPECT_EQ(made_.size(), 3U);
}

TEST_F(Router, TheWindowIsClippedToTheBootWithMostOfIt) {
  status_.clear_boots();
  AddBoot(0, kNoon - 20 * kSecond, kNoon + kMinute);
  Post(AlertJson(R"("n":"1")"));
  EXPECT_EQ(LastWindow(), std::pair(-20 * kSecond, 10 * kSecond));
  AddBoot(-1, kNoon - kHour, kNoon - kMinute);
  Post(AlertJson(R"("n":"2")"));
  EXPECT_EQ(LastWindow(), std::pair(-5 * kMinute, -kMinute));
  EXPECT_EQ(made_.back().window().boot(), -1);
}

TEST_F(Router, AStartThatIsNotHeldKeepsThePresent) {
  Post(AlertJson("", "2020-01-01T00:00:00Z"));
  EXPECT_EQ(LastWindow(), std::pair(-4 * kMinute, 70 * kSecond));
  EXPECT_PRED2(Has, made_.back().note(), "began at 2020-01-01T00:00:00Z, which is not held");
  Post(AlertJson("", "9999-01-01T00:00:00Z"));
  ASSERT_EQ(made_.size(), 2U);
  EXPECT_EQ(LastWindow(), std::pair(-4 * kMinute, 70 * kSecond));
}

TEST_F(Router, NeedsTheTokenThatIsInTheFileNow) {
  for (const char* wrong : {"", "Bearer", "Bearer ", "Bearer on", "Bearer one1", "Basic one"}) {
    EXPECT_EQ(Post(AlertJson(), wrong).status, 401U) << wrong;
  }
  dir_.Write("token", "two");
  EXPECT_EQ(Post(AlertJson()).status, 401U);
  dir_.Write("token", "\n");
  EXPECT_EQ(Post(AlertJson(), "Bearer ").status, 503U);
  EXPECT_TRUE(made_.empty());
  dir_.Write("token", "two");
  EXPECT_EQ(Post(AlertJson(), "bearer  two").status, 200U);
  router_.Reconfigure({});
  EXPECT_EQ(Post(AlertJson(), "Bearer two").status, 404U);
}

TEST_F(Router, TheStatusSaysWhetherToSendAgain) {
  failure_ = Error{Code::kResourceExhausted, "too many exports"};
  EXPECT_EQ(Post(AlertJson()).status, 503U);
  failure_ = Error{Code::kPermissionDenied, "not a reader"};
  const HttpResponse response = Post(AlertJson());
  EXPECT_EQ(response.status, 422U);
  EXPECT_EQ(response.body, "Slow: refused: not a reader\n");
  failure_.reset();
  EXPECT_EQ(Post(AlertJson() + ",7").status, 400U);
  std::string many = AlertJson();
  for (size_t i = 0; i < kMaxAlertsPerWebhook; ++i) many += "," + AlertJson();
  EXPECT_EQ(Post(many).status, 413U);
  router_.Stop();
  EXPECT_EQ(Post(AlertJson()).status, 503U);
  EXPECT_TRUE(made_.empty());
}

TEST_F(Router, AnswersHealthAndRefusesOtherPathsAndMethods) {
  EXPECT_EQ(Send({"GET", "/healthz"}).status, 200U);
  status_.set_recording(false);
  EXPECT_EQ(Send({"GET", "/healthz"}).status, 503U);
  EXPECT_EQ(Send({"GET", "/"}).status, 404U);
  EXPECT_EQ(Send({"POST", "/metrics"}).status, 405U);
  EXPECT_EQ(Send({"GET", "/alertmanager"}).status, 405U);
}

TEST_F(Router, MetricsAreExactAndEscaped) {
  status_.set_samples_total(123456789012345);
  status_.set_lost_tracking_total(7);
  status_.mutable_stacks()->set_unwound_total(4);
  status_.mutable_stacks()->set_whole_total(3);
  status_.add_triggers()->set_name("a\"b\\");
  Post(AlertJson());
  Post(AlertJson(), "");
  const std::string text = Send({"GET", "/metrics"}).body;
  for (const char* line :
       {"# TYPE profd_samples_total counter", "profd_samples_total 123456789012345",
        R"(profd_lost_records_total{cause="lost_tracking"} 7)", "profd_stacks_whole_ratio 0.75",
        R"(profd_trigger_fired_total{trigger="a\"b\\"} 0)",
        R"(profd_alerts_total{outcome="captured"} 1)",
        R"(profd_webhook_requests_total{code="401"} 1)"}) {
    EXPECT_PRED2(Has, text, std::string("\n") + line + "\n");
  }
}

}  // namespace
}  // namespace profd::test
