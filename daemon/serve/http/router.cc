#include "daemon/serve/http/router.h"

#include <strings.h>

#include "daemon/serve/http/alert_delivery.h"
#include "lib/base/file.h"
#include "lib/base/log.h"
#include "lib/base/text.h"
#include "lib/base/text_file.h"
#include "lib/http/token.h"
#include "profd/v1/status.pb.h"

namespace profd {
namespace {

constexpr std::string_view kProfilePath = "/debug/pprof/profile";

HttpResponse Text(unsigned status, const std::string& line) { return {status, line + "\n"}; }

HttpResponse TextWithHeader(unsigned status, const std::string& line, const char* name,
                            const char* value) {
  HttpResponse response = Text(status, line);
  response.headers.emplace_back(name, value);
  return response;
}

}  // namespace

Result<std::string> ReadToken(std::string_view key, const std::string& path) {
  const Result<std::string> bytes = ReadFile(path, 4 * kKiB);
  if (!bytes.ok()) return bytes.error().Within(key);
  // Bytes that are no text can still be a token.
  const std::string content = DecodeTextFile(*bytes).value_or(*bytes);
  if (Trim(content).empty()) {
    return Error{Code::kInvalidArgument,
                 fmt::format("{}: {} is empty; fill it with `openssl rand -hex 32`", key, path)};
  }
  return std::string(Trim(content));
}

HttpRouter::HttpRouter(Settings settings, HttpBackend backend) : backend_(std::move(backend)) {
  Reconfigure(std::move(settings));
  // increase() misses the first event of a series that did not exist before it.
  for (const std::string_view outcome : kAlertOutcomeNames)
    counts_.alerts[std::string(outcome)] = 0;
  for (const unsigned status : {200, 400, 401, 413, 422, 503}) counts_.webhooks[status] = 0;
  for (const unsigned status : {200, 400, 401, 429, 503}) counts_.scrapes[status] = 0;
}

void HttpRouter::Reconfigure(Settings settings) {
  const std::lock_guard lock(mutex_);
  settings_ = std::make_shared<const Settings>(std::move(settings));
}

std::shared_ptr<const HttpRouter::Settings> HttpRouter::settings() const {
  const std::lock_guard lock(mutex_);
  return settings_;
}

std::optional<HttpResponse> HttpRouter::OnHeader(const HttpRequest& request) {
  if (request.path == "/alertmanager") return RefuseWebhook(request);
  if (request.path == kProfilePath) {
    const std::optional<HttpResponse> refusal = RefuseScrape(request);
    return refusal ? std::optional(AsPprofError(*refusal)) : std::nullopt;
  }
  if (request.path != "/metrics" && request.path != "/healthz") {
    return Text(404,
                "profd serves /metrics, /healthz, /debug/pprof/profile and POST /alertmanager");
  }
  if (request.method != "GET" && request.method != "HEAD") {
    return TextWithHeader(405, request.path + " takes GET", "Allow", "GET, HEAD");
  }
  return request.path == "/metrics" ? Metrics() : Health();
}

bool HttpRouter::IsLong(const HttpRequest& request) const { return request.path == kProfilePath; }

HttpResponse HttpRouter::OnBody(const HttpRequest& request) {
  return request.path == kProfilePath ? scrapes_.Answer(request) : TakeWebhook(request);
}

void HttpRouter::OnAnswer(const HttpRequest& request, unsigned status) {
  const std::lock_guard lock(mutex_);
  if (request.path == "/alertmanager") ++counts_.webhooks[status];
  if (request.path == kProfilePath) ++counts_.scrapes[status];
}

HttpResponse HttpRouter::Metrics() const {
  const Result<v1::GetStatusResponse> status = backend_.get_status();
  if (!status.ok()) return Text(503, status.error().message);
  std::unique_lock lock(mutex_);
  HttpCounts counts = counts_;
  lock.unlock();
  counts.incomplete_scrapes = scrapes_.incomplete_total();
  return {200, RenderMetrics(*status, counts), "text/plain; version=0.0.4; charset=utf-8"};
}

HttpResponse HttpRouter::Health() const {
  const Result<v1::GetStatusResponse> status = backend_.get_status();
  if (!status.ok()) return Text(503, status.error().message);
  return status->recording() ? Text(200, "ok") : Text(503, "not recording; see profctl status");
}

std::optional<HttpResponse> HttpRouter::RefuseWebhook(const HttpRequest& request) const {
  const std::string token_file = settings()->token_file;
  if (token_file.empty()) return Text(404, "the webhook is off; set http.token_file");
  if (request.method != "POST") {
    return TextWithHeader(405, "/alertmanager takes POST", "Allow", "POST");
  }
  const Result<std::string> token = ReadToken("http.token_file", token_file);
  if (!token.ok()) {
    Log(LogLevel::kError, "{}", token.error().message);
    return Text(503, "the webhook is off until http.token_file holds a token; see profd's log");
  }
  if (Bears(request.authorization, *token)) return std::nullopt;
  return TextWithHeader(401, "send the token in http.token_file as \"Authorization: Bearer TOKEN\"",
                        "WWW-Authenticate", "Bearer realm=\"profd\"");
}

std::optional<HttpResponse> HttpRouter::RefuseScrape(const HttpRequest& request) {
  const std::string token_file = settings()->read_token_file;
  if (token_file.empty()) return Text(404, "profiles are off; set http.read_token_file");
  if (request.method != "GET") {
    return TextWithHeader(405, request.path + " takes GET", "Allow", "GET");
  }
  const Result<std::string> token = ReadToken("http.read_token_file", token_file);
  if (token.ok() &&
      (Bears(request.authorization, *token) || HasPassword(request.authorization, *token))) {
    return std::nullopt;
  }
  Log(refusals_.Take(), "audit: scraper {} was refused a profile: {}", request.peer,
      token.ok() ? "it did not show the token" : token.error().message);
  if (!token.ok()) {
    return Text(503, "profiles are off until http.read_token_file holds a token; see profd's log");
  }
  return TextWithHeader(401,
                        "send the token in http.read_token_file as \"Authorization: Bearer "
                        "TOKEN\", or as the password of any user",
                        "WWW-Authenticate", "Bearer realm=\"profd\"");
}

HttpResponse HttpRouter::TakeWebhook(const HttpRequest& request) {
  const Result<std::vector<Alert>> alerts = ParseWebhook(request.body);
  if (!alerts.ok()) {
    return Text(alerts.error().code == Code::kResourceExhausted ? 413 : 400,
                alerts.error().message);
  }
  const std::vector<Delivery> deliveries = DeliverAlerts(
      *alerts, settings()->alerts, backend_, "webhook from " + request.peer, stop_.get_token());

  // Alertmanager tries again at once after a 5xx, and not after a 4xx.
  HttpResponse response;
  for (size_t i = 0; i < deliveries.size(); ++i) {
    const auto& [outcome, host, detail] = deliveries[i];
    const std::string line =
        fmt::format("{}: {}{}{}", (*alerts)[i].name, NameOf(outcome),
                    host.empty() ? "" : " on " + host, detail.empty() ? "" : ": " + detail);
    response.body += line + "\n";
    if (outcome == AlertOutcome::kFailed || outcome == AlertOutcome::kRefused) {
      response.status = std::max(response.status, outcome == AlertOutcome::kFailed ? 503U : 422U);
      Log(LogLevel::kWarning, "alert {}", line);
    } else if (outcome == AlertOutcome::kCaptured) {
      Log(LogLevel::kInfo, "alert {}", line);
    }
    const std::lock_guard lock(mutex_);
    ++counts_.alerts[std::string(NameOf(outcome))];
  }
  return response;
}

}  // namespace profd
