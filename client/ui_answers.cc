#include "client/ui_answers.h"

#include <fmt/core.h>
#include <google/protobuf/util/json_util.h>

#include "lib/base/bounded_sink.h"
#include "lib/base/host_port.h"
#include "lib/base/rfc3339.h"
#include "lib/output/message_json.h"

namespace profd::client {
namespace {

constexpr uint64_t kLargestDownload = 512 * kMiB;
constexpr size_t kLongestHeader = 16 * kKiB;
constexpr int kMostCapturesMarked = 100;
constexpr const char* kJson = "application/json";

template <typename Request>
Result<Request> Parse(const std::string& body) {
  Request request;
  const auto parsed = google::protobuf::util::JsonStringToMessage(body, &request);
  if (parsed.ok()) return request;
  return UsageError(fmt::format("not a {} in JSON: {}", Request::descriptor()->name(),
                                std::string(parsed.message())));
}

template <typename Request>
Result<Request> ParseQuery(const Sources& sources, const std::string& body) {
  PROFD_ASSIGN(Request request, Parse<Request>(body));
  request.set_capture_id(sources.capture_id());
  return request;
}

template <typename Message>
Result<HttpResponse> InJson(const Result<Message>& answer) {
  if (!answer.ok()) return answer.error();
  PROFD_ASSIGN(std::string json, JsonTextOf(*answer));
  return HttpResponse{200, std::move(json), kJson};
}

Result<HttpResponse> Held(const Sources& sources, const std::string& /*body*/,
                          std::stop_token stop) {
  PROFD_ASSIGN(const Holdings held, sources.ReadHoldings(stop));
  nlohmann::ordered_json json = {{"start", Rfc3339(held.range.begin)},
                                 {"end", Rfc3339(held.range.end)},
                                 {"kept_as", sources.kept_as()},
                                 {"reboots", nlohmann::ordered_json::array()},
                                 {"captures", nlohmann::ordered_json::array()}};
  for (const Nanos time : held.reboots) json["reboots"].push_back(Rfc3339(time));
  if (sources.kept_as().empty()) {
    PROFD_ASSIGN(const auto listed,
                 sources.Connect(std::move(stop))->ListCaptures({}, kMostCapturesMarked));
    for (const v1::Capture& capture : listed.captures())
      json["captures"].push_back(JsonOf(capture));
  }
  return HttpResponse{200, json.dump(), kJson};
}

Result<HttpResponse> Browse(const Sources& sources, const std::string& body, std::stop_token stop) {
  PROFD_ASSIGN(const auto request, ParseQuery<v1::BrowseRequest>(sources, body));
  return InJson(sources.Open(std::move(stop))->Browse(request));
}

Result<HttpResponse> Explain(const Sources& sources, const std::string& body,
                             std::stop_token stop) {
  PROFD_ASSIGN(const auto request, ParseQuery<v1::ExplainRequest>(sources, body));
  return InJson(sources.Open(std::move(stop))->Explain(request));
}

Result<HttpResponse> Download(const Sources& sources, const std::string& body,
                              std::stop_token stop) {
  PROFD_ASSIGN(const auto request, ParseQuery<v1::SnapshotRequest>(sources, body));
  HttpResponse response{.content_type = "application/octet-stream"};
  BoundedSink sink(response.body, kLargestDownload,
                   {Code::kResourceExhausted,
                    fmt::format("the file is over {}; select less, or use `profctl snapshot`",
                                FormatSize(kLargestDownload))});
  std::string warnings;
  PROFD_ASSIGN(const v1::SnapshotSummary summary,
               sources.Open(std::move(stop))->Snapshot(request, sink));
  for (const std::string& warning : summary.warnings()) {
    const std::string item = PercentEncoded(warning) + ",";
    if (warnings.size() + item.size() <= kLongestHeader) warnings += item;
  }
  response.headers = {{"Profd-Warnings", std::move(warnings)}};
  return response;
}

// Leaving the page must not lose a capture that was asked for.
Result<HttpResponse> Keep(const Sources& sources, const std::string& body,
                          const std::stop_token& /*stop*/) {
  if (!sources.kept_as().empty()) return UsageError(sources.kept_as() + " is kept already");
  PROFD_ASSIGN(const auto request, Parse<v1::CreateCaptureRequest>(body));
  return InJson(sources.Connect({})->CreateCapture(request));
}

}  // namespace

std::map<std::string, UiAnswer> UiAnswers(const Sources& sources) {
  const auto of = [&](auto answer) { return std::bind_front(answer, std::cref(sources)); };
  return {{"/api/held", of(Held)},
          {"/api/browse", of(Browse)},
          {"/api/explain", of(Explain)},
          {"/api/download", of(Download)},
          {"/api/keep", of(Keep)}};
}

}  // namespace profd::client
