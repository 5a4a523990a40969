#pragma once

#include <memory>
#include <mutex>
#include <stop_token>
#include <string>

#include "daemon/base/log_quota.h"
#include "daemon/config/config.h"
#include "daemon/serve/http/backend.h"
#include "daemon/serve/http/metrics.h"
#include "daemon/serve/http/scrapes.h"
#include "lib/http/message.h"

namespace profd {

// Answers /metrics, /healthz, /alertmanager and /debug/pprof/profile. Thread-safe.
class HttpRouter : public HttpHandler {
 public:
  struct Settings {
    std::string token_file;  // Read at each request, so that the token can rotate.
    AlertsConfig alerts;
    std::string read_token_file;  // Likewise.
  };

  HttpRouter(Settings settings, HttpBackend backend);

  void Reconfigure(Settings settings);
  std::shared_ptr<const Settings> settings() const;

  // Alerts that are not yet on their way fail from now on, for the sender to try again.
  void Stop() { stop_.request_stop(); }

  std::optional<HttpResponse> OnHeader(const HttpRequest& request) override;
  HttpResponse OnBody(const HttpRequest& request) override;
  bool IsLong(const HttpRequest& request) const override;
  void OnAnswer(const HttpRequest& request, unsigned status) override;

 private:
  HttpResponse Metrics() const;
  HttpResponse Health() const;
  std::optional<HttpResponse> RefuseWebhook(const HttpRequest& request) const;
  HttpResponse TakeWebhook(const HttpRequest& request);
  std::optional<HttpResponse> RefuseScrape(const HttpRequest& request);

  const HttpBackend backend_;
  Scrapes scrapes_{backend_};
  LogQuota refusals_;
  std::stop_source stop_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Settings> settings_;
  HttpCounts counts_;
};

// The token in the file, without the space around it. Errors name the setting, `key`.
Result<std::string> ReadToken(std::string_view key, const std::string& path);

}  // namespace profd
