#include "daemon/serve/http/endpoints.h"

#include "daemon/serve/http/listener.h"
#include "daemon/serve/http/router.h"
#include "lib/base/log.h"

namespace profd {
namespace {

class Endpoints : public HttpEndpoints {
 public:
  Endpoints(const Config& config, HttpBackend backend)
      : router_({config.http.token_file, config.alerts}, std::move(backend)) {}
  ~Endpoints() override { router_.Stop(); }

  Status Listen(boost::asio::io_context& loop, const HttpConfig& config) {
    if (config.listen.empty()) return {};
    if (!config.token_file.empty()) {
      // The recording matters more than the webhook, and a secret may yet be mounted.
      if (const auto token = ReadToken(config.token_file); !token.ok()) {
        Log(LogLevel::kWarning, "{}. The webhook is off until the file holds a token",
            token.error().message);
      }
    }
    PROFD_ASSIGN(server_, ListenForHttp(loop, config, router_));
    const std::string& address = config.listen;
    Log(LogLevel::kInfo, "serving metrics on {}://{}:{}",
        config.tls.cert.empty() ? "http" : "https", address.substr(0, address.rfind(':')),
        server_->port());
    return {};
  }

  void Reconfigure(const Config& config) override {
    router_.Reconfigure({config.http.token_file, config.alerts});
  }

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
