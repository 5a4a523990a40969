// What the page of `profctl ui` can ask. Each is a request of the API in JSON, or nothing.
#pragma once

#include <map>
#include <stop_token>

#include "client/sources.h"
#include "lib/http/message.h"

namespace profd::client {

// Thread-safe. Its work ends early when the token stops.
using UiAnswer = std::function<Result<HttpResponse>(const std::string& body, std::stop_token)>;

// By path.
std::map<std::string, UiAnswer> UiAnswers(const Sources& sources);

}  // namespace profd::client
