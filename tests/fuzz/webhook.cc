// The body of Alertmanager's webhook, and the choice of a host by its labels. Nothing is sent.
#include "daemon/serve/http/webhook.h"

#include <algorithm>

#include "daemon/keep/captures/capture.h"
#include "daemon/serve/http/alert_route.h"
#include "fuzz/fuzz.h"

namespace profd::fuzz {
namespace {

bool IsFit(std::string_view text, size_t limit) {
  return text.size() <= limit && IsPrintable(text);
}

void CheckAlert(const Alert& alert) {
  Expect(!alert.name.empty() && IsFit(alert.name, kMaxKeyBytes) && IsFit(alert.key, kMaxKeyBytes));
  Expect(IsFit(alert.summary, kMaxNoteBytes) && alert.wall_start >= 0);
  for (const auto& [name, value] : alert.labels) {
    Expect(!name.empty() && IsFit(name, kMaxLabelNameBytes) && IsFit(value, kMaxLabelValueBytes));
  }
  const AlertsConfig::Forward forward{.hosts = {"a.invalid:1", "b.invalid:1", "b.invalid:2"}};
  const Result<std::string> host = RouteAlert(alert.labels, forward, "own.invalid");
  Expect(!Accepted(host) || host->empty() || std::ranges::count(forward.hosts, *host) == 1);
}

bool RunWebhook(std::string_view body) {
  const Result<std::vector<Alert>> alerts = ParseWebhook(body);
  if (!Accepted(alerts)) return false;
  Expect(alerts->size() <= kMaxAlertsPerWebhook);
  for (const Alert& alert : *alerts) {
    CheckAlert(alert);
    // A key that two firings shared would cost one of them its capture.
    const Alert& first = alerts->front();
    Expect(alert.key != first.key ||
           (alert.labels == first.labels && alert.wall_start == first.wall_start));
  }
  return true;
}

std::vector<std::string> WebhookSeeds() {
  std::string long_name;
  while (long_name.size() <= kMaxKeyBytes) long_name += "€";
  return {
      R"({"version":"4","status":"firing","truncatedAlerts":0,"groupLabels":{},"alerts":[
          {"status":"resolved","labels":{"alertname":"Slow","instance":"A.invalid:9100"},
           "annotations":{"summary":"p99 \u001b\ud83d\udd25 \"high\""},"fingerprint":"9f3a",
           "startsAt":"2026-03-01T14:32:10.25+01:00","endsAt":"0001-01-01T00:00:00Z"},
          {"labels":{"instance":"b.invalid"},"startsAt":"0001-01-01T00:00:00Z"}]})",
      R"({"alerts":[{"status":"firing","labels":{"instance":"own.invalid","":""},
          "startsAt":"9999-12-31T23:59:59.999999999Z","annotations":[[1.5e3,null,true]]}]})",
      R"({"alerts":[{"status":"firing","startsAt":"1970-01-01T00:00:00Z","labels":{"alertname":")" +
          long_name + R"("}}]})"};
}

}  // namespace

Target WebhookTarget() { return {"webhook", RunWebhook, WebhookSeeds}; }

}  // namespace profd::fuzz
