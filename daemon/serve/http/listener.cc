#include "daemon/serve/http/listener.h"

#include "daemon/serve/tls/credentials.h"

namespace profd {

Result<std::unique_ptr<HttpServer>> ListenForHttp(boost::asio::io_context& loop,
                                                  const HttpConfig& config, HttpHandler& handler,
                                                  const HttpLimits& limits) {
  HttpOptions options{.listen = config.listen,
                      .limits = limits,
                      .listen_advice = "change http.listen",
                      .body_advice = "lower max_alerts in the receiver"};
  if (!config.tls.cert.empty()) {
    const TlsFiles files = TlsFiles::ForHttp(config.tls);
    PROFD_TRY(TlsCredentials::Check(files));
    const auto credentials = std::make_shared<TlsCredentials>();
    credentials->Follow(files);
    credentials->Get();  // So that there is a pair to fall back on.
    options.tls_context = [credentials] { return credentials->Get().context; };
  }
  return HttpServer::Start(loop, std::move(options), handler);
}

}  // namespace profd
