#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

namespace profd {

struct HttpRequest {
  std::string method;
  std::string path;  // Without the query.
  std::string authorization;
  std::string peer;  // The client's address.
  std::string body;
  std::string query;
  std::string host;  // These two are headers.
  std::string origin;
  // During OnBody, it stops when the client has closed its side, or the server is stopping.
  std::stop_token abandoned;
};

struct HttpResponse {
  unsigned status = 200;
  std::string body;
  std::string content_type = "text/plain; charset=utf-8";
  std::vector<std::pair<std::string, std::string>> headers;
};

// Called from several threads. Only IsLong and OnAnswer are called from the loop.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Sees a request before its body is read, and answers those that need none.
  virtual std::optional<HttpResponse> OnHeader(const HttpRequest& request) = 0;

  // Answers the rest. However long it takes, OnHeader goes on being called for others.
  virtual HttpResponse OnBody(const HttpRequest& request) = 0;

  // Whether OnBody will wait for long. Such requests have threads and a limit of their own.
  virtual bool IsLong(const HttpRequest& /*request*/) const { return false; }

  // Learns of every answer, also of those that the server gives by itself. Must not block.
  virtual void OnAnswer(const HttpRequest& request, unsigned status) = 0;
};

}  // namespace profd
