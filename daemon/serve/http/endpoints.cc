#include "daemon/serve/http/endpoints.h"

#include "daemon/serve/http/listener.h"
#include "daemon/serve/http/router.h"
#include "lib/base/log.h"

namespace profd {
namespace {

HttpRouter::Settings RouterSettings(const Config& config) {
  return {config.http.token_file, config.alerts, config.http.read_token_file};
}

// The recording matters more than a route, and a secret may yet be mounted.
void WarnIfUnreadable(std::string_view key, const std::string& path, std::string_view route) {
  if (path.empty()) return;
  if (const auto token = ReadToken(key, path); !token.ok()) {
    Log(LogLevel::kWarning, "{}. {} is off until the file holds a token", token.error().message,
        route);
  }
}

class Endpoints : public HttpEndpoints {
 public:
  Endpoints(const Config& config, HttpBackend backend)
      : router_(RouterSettings(config), std::move(backend)) {}
  ~Endpoints() override { router_.Stop(); }

  Status Listen(boost::asio::io_context& loop, const HttpConfig& config) {
    if (config.listen.empty()) return {};
    WarnIfUnreadable("http.token_file", config.token_file, "The webhook");
    WarnIfUnreadable("http.read_token_file", config.read_token_file, "/debug/pprof/profile");
    PROFD_ASSIGN(server_, ListenForHttp(loop, config, router_, {.long_requests = kMostScrapes}));
    const std::string& address = config.listen;
    Log(LogLevel::kInfo, "serving metrics on {}://{}:{}",
        config.tls.cert.empty() ? "http" : "https", address.substr(0, address.rfind(':')),
        server_->port());
    return {};
  }

  void Reconfigure(const Config& config) override { router_.Reconfigure(RouterSettings(config)); }

 private:
  HttpRouter router_;
  std::unique_ptr<HttpServer> server_;
};

}  // namespace

Result<std::unique_ptr<HttpEndpoints>> HttpEndpoints::Start(boost::asio::io_context& loop,
                                                            const Config& config,
                                                            HttpBackend backend) {
  auto endpoints = std::make_unique<Endpoints>(config, std::move(backend));
  PROFD_TRY(endpoints->Listen(loop, config.http));
  return endpoints;
}

}  // namespace profd
