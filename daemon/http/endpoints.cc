#include "http/endpoints.h"

#include "base/log.h"
#include "http/router.h"
#include "http/server.h"

namespace profd {
namespace {

class Endpoints : public HttpEndpoints {
 public:
  Endpoints(const Config& config, HttpBackend backend)
      : started_with_(config.http),
        router_({config.http.token_file, config.alerts}, std::move(backend)) {}
  ~Endpoints() override { router_.Stop(); }

  Status Listen(boost::asio::io_context& loop) {
    if (started_with_.listen.empty()) return {};
    if (!started_with_.token_file.empty()) {
      // The recording matters more than the webhook, and a secret may yet be mounted.
      if (const auto token = ReadToken(started_with_.token_file); !token.ok()) {
        Log(LogLevel::kWarning, "{}. The webhook is off until the file holds a token",
            token.error().message);
      }
    }
    PROFD_ASSIGN(server_, HttpServer::Start(loop, started_with_, router_));
    const std::string& address = started_with_.listen;
    Log(LogLevel::kInfo, "serving metrics on {}://{}:{}",
        started_with_.tls.cert.empty() ? "http" : "https", address.substr(0, address.rfind(':')),
        server_->port());
    return {};
  }

  void Reconfigure(const Config& config) override {
    const HttpConfig& http = config.http;
    const bool same_listener = http.listen == started_with_.listen &&
                               http.tls.cert == started_with_.tls.cert &&
                               http.tls.key == started_with_.tls.key;
    if (!same_listener)
      Log(LogLevel::kWarning, "http.listen and http.tls change only at a restart");
    // A token that was validated for the new listener might cross the old one in the clear.
    const bool take_token = same_listener || http.token_file.empty();
    router_.Reconfigure(
        {take_token ? http.token_file : router_.settings()->token_file, config.alerts});
  }

 private:
  const HttpConfig started_with_;
  HttpRouter router_;
  std::unique_ptr<HttpServer> server_;
};

}  // namespace

Result<std::unique_ptr<HttpEndpoints>> HttpEndpoints::Start(boost::asio::io_context& loop,
                                                            const Config& config,
                                                            HttpBackend backend) {
  auto endpoints = std::make_unique<Endpoints>(config, std::move(backend));
  PROFD_TRY(endpoints->Listen(loop));
  return endpoints;
}

}  // namespace profd
