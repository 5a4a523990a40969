#include "client/ui_router.h"

#include "lib/base/host_port.h"
#include "lib/base/text.h"
#include "lib/http/token.h"
#include "lib/output/html.h"

namespace profd::client {
namespace {

constexpr Nanos kBrowserStart = 2 * kMinute;
constexpr std::string_view kTokenParameter = "token=";

HttpResponse NoToken() {
  return {403,
          "This needs the token of the running `profctl ui`. Open the address that it printed.\n"};
}

// Another site's name may be made to resolve to loopback. Any port will do, since a tunnel has its
// own.
bool NamesLoopback(const std::string& host) {
  Result<HostPort> place = ParseHostPort(host);
  if (!place.ok()) place = ParseHostPort(host + ":80");
  return place.ok() && place->IsLoopback();
}

std::string_view TokenIn(std::string_view query) {
  for (const std::string_view parameter : Split(query, '&')) {
    if (parameter.starts_with(kTokenParameter)) return parameter.substr(kTokenParameter.size());
  }
  return {};
}

unsigned StatusOf(Code code) {
  switch (code) {
    case Code::kInvalidArgument:
    case Code::kFailedPrecondition:
      return 400;
    case Code::kOutOfRange:
      return 404;
    case Code::kResourceExhausted:
      return 429;
    case Code::kUnavailable:
      return 503;
    default:
      return 500;
  }
}

HttpResponse Private(HttpResponse response) {
  response.headers.insert(response.headers.end(),
                          {{"Cache-Control", "no-store"},
                           {"Referrer-Policy", "same-origin"},
                           {"Content-Security-Policy", "frame-ancestors 'none'"},
                           {"Cross-Origin-Resource-Policy", "same-origin"}});
  return response;
}

}  // namespace

UiRouter::UiRouter(std::string token, std::map<std::string, UiAnswer> answers, Console& console)
    : token_(std::move(token)), answers_(std::move(answers)), console_(console) {}

void UiRouter::AllowOnce(std::string token) {
  once_ = std::move(token);
  once_until_ = MonotonicNow() + kBrowserStart;
}

std::optional<HttpResponse> UiRouter::OnHeader(const HttpRequest& request) {
  std::optional<HttpResponse> response = Route(request);
  if (response) return Private(*std::move(response));
  return std::nullopt;
}

// The token is no cookie, since a browser would send that to every port of this host.
std::optional<HttpResponse> UiRouter::Route(const HttpRequest& request) {
  if (!NamesLoopback(request.host)) {
    return HttpResponse{403, "The Host header must name a loopback address, or localhost.\n"};
  }
  if (!request.origin.empty() && request.origin != "http://" + request.host) {
    return HttpResponse{403, "The Origin header names another site.\n"};
  }
  if (request.path == "/" && request.method == "GET") return OpenPage(TokenIn(request.query));
  if (!Bears(request.authorization, token_)) return NoToken();
  if (!answers_.contains(request.path)) return HttpResponse{404, "There is no such route.\n"};
  if (request.method != "POST")
    return HttpResponse{.status = 405, .body = "Use POST.\n", .headers = {{"Allow", "POST"}}};
  return std::nullopt;
}

HttpResponse UiRouter::OpenPage(std::string_view token) {
  if (IsToken(token, token_)) return {200, LivePage(), "text/html; charset=utf-8"};
  if (once_.empty() || !IsToken(token, once_)) return NoToken();
  const int earlier_uses = once_uses_++;
  if (earlier_uses == 0 && MonotonicNow() < once_until_) {
    return {.status = 303, .headers = {{"Location", "/?token=" + token_}}};
  }
  if (earlier_uses == 1) {
    console_.Warn(
        "the browser's one-time address was opened twice. If your browser was refused, another "
        "user got there first: end this, and start it again with --no-browser");
  }
  return NoToken();
}

HttpResponse UiRouter::OnBody(const HttpRequest& request) {
  Result<HttpResponse> answer = answers_.at(request.path)(request.body, request.abandoned);
  if (answer.ok()) return Private(*std::move(answer));
  return Private({StatusOf(answer.error().code), answer.error().message + "\n"});
}

}  // namespace profd::client
