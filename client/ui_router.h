// The routes of `profctl ui`, and who may use them.
#pragma once

#include <atomic>

#include "client/console.h"
#include "client/ui_answers.h"

namespace profd::client {

class UiRouter final : public HttpHandler {
 public:
  UiRouter(std::string token, std::map<std::string, UiAnswer> answers, Console& console);

  // Lets the first request that has this token, within two minutes, trade it for the lasting one.
  // Call it before serving.
  void AllowOnce(std::string token);

  std::optional<HttpResponse> OnHeader(const HttpRequest& request) override;
  HttpResponse OnBody(const HttpRequest& request) override;
  void OnAnswer(const HttpRequest& /*request*/, unsigned /*status*/) override {}

 private:
  std::optional<HttpResponse> Route(const HttpRequest& request);
  HttpResponse OpenPage(std::string_view token);

  const std::string token_;
  const std::map<std::string, UiAnswer> answers_;
  Console& console_;
  std::string once_;
  Nanos once_until_ = 0;
  std::atomic<int> once_uses_ = 0;
};

}  // namespace profd::client
