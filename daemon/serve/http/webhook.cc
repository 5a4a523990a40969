#include "daemon/serve/http/webhook.h"

#include <fmt/core.h>
#include <google/protobuf/util/time_util.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <tuple>

#include "daemon/keep/captures/capture.h"
#include "lib/base/sha256.h"
#include "lib/base/text.h"

namespace profd {
namespace {

using Json = nlohmann::json;

constexpr int kMaxDepth = 16;

Error Malformed(std::string message) { return {Code::kInvalidArgument, std::move(message)}; }

std::string PrintablePrefix(std::string_view bytes, size_t limit) {
  const std::string text = Printable(bytes);
  if (text.size() <= limit) return text;
  while ((text[limit] & 0xc0) == 0x80) --limit;  // Not in the middle of a character.
  return text.substr(0, limit);
}

// A pass that keeps nothing, since with a callback nlohmann builds a long array in quadratic time.
bool NestedTooDeeply(std::string_view json) {
  bool too_deep = false;
  const auto note_depth = [&](int depth, Json::parse_event_t event, const Json& /*value*/) {
    using enum Json::parse_event_t;
    too_deep |= depth >= kMaxDepth && (event == object_start || event == array_start);
    return false;
  };
  std::ignore = Json::parse(json, note_depth, /*allow_exceptions=*/false);
  return too_deep;
}

Result<Json> ParseJson(std::string_view body) {
  if (NestedTooDeeply(body)) {
    return Malformed(fmt::format("the body is nested more than {} deep", kMaxDepth));
  }
  try {
    return Json::parse(body);
  } catch (const Json::exception& error) {
    return Malformed("the body is not JSON: " + PrintablePrefix(error.what(), 300));
  }
}

// Empty unless the object has a string of that name.
std::string StringAt(const Json& object, const char* name) {
  const auto field = object.find(name);
  return field != object.end() && field->is_string() ? field->get<std::string>() : "";
}

Result<Nanos> ParseStart(const std::string& text) {
  google::protobuf::Timestamp time;
  if (!google::protobuf::util::TimeUtil::FromString(text, &time)) {
    return Malformed("startsAt must be an RFC 3339 time, such as 2026-03-01T14:32:10Z");
  }
  // Go's zero time is in the year 1, which nanoseconds cannot hold.
  return std::clamp<int64_t>(time.seconds(), 0, kNever / kSecond - 1) * kSecond + time.nanos();
}

Result<Labels> ParseLabels(const Json& object) {
  Labels labels;
  for (const auto& [name, value] : object.items()) {
    if (!value.is_string()) {
      return Malformed(fmt::format("labels.{} must be a string", PrintablePrefix(name, 80)));
    }
    if (name.empty()) continue;
    labels[PrintablePrefix(name, kMaxLabelNameBytes)] =
        PrintablePrefix(value.get_ref<const std::string&>(), kMaxLabelValueBytes);
  }
  return labels;
}

Result<Alert> ParseAlert(const Json& entry, const std::string& group_status) {
  if (!entry.is_object()) return Malformed("an alert must be an object");
  const std::string status = entry.contains("status") ? StringAt(entry, "status") : group_status;
  if (status != "firing" && status != "resolved") {
    return Malformed(R"(status must be "firing" or "resolved")");
  }
  const auto labels = entry.find("labels");
  if (labels == entry.end() || !labels->is_object()) return Malformed("labels must be an object");

  Alert alert{.firing = status == "firing"};
  PROFD_ASSIGN(alert.labels, ParseLabels(*labels));
  PROFD_ASSIGN(alert.wall_start, ParseStart(StringAt(entry, "startsAt")));
  alert.name = PrintablePrefix(StringAt(*labels, "alertname"), kMaxKeyBytes);
  if (alert.name.empty()) alert.name = "alert";
  if (const auto notes = entry.find("annotations"); notes != entry.end()) {
    alert.summary = PrintablePrefix(StringAt(*notes, "summary"), kMaxNoteBytes / 2);
  }
  // The fingerprint is a hash of the labels, and some senders leave it out.
  Sha256 hash;
  hash.Add(
      fmt::format("{} {} {}", alert.wall_start, StringAt(entry, "fingerprint"), labels->dump()));
  alert.key = "alert-" + ToHex(hash.Finish());
  return alert;
}

}  // namespace

Result<std::vector<Alert>> ParseWebhook(std::string_view body) {
  PROFD_ASSIGN(const Json message, ParseJson(body));
  const auto entries = message.find("alerts");
  if (entries == message.end() || !entries->is_array()) {
    return Malformed(
        R"(the body must be Alertmanager's webhook: an object with an "alerts" array)");
  }
  if (entries->size() > kMaxAlertsPerWebhook) {
    return Error{Code::kResourceExhausted,
                 fmt::format("the body has {} alerts and the limit is {}; lower max_alerts in the "
                             "receiver",
                             entries->size(), kMaxAlertsPerWebhook)};
  }
  const std::string group_status = StringAt(message, "status");
  std::vector<Alert> alerts;
  for (const Json& entry : *entries) {
    Result<Alert> alert = ParseAlert(entry, group_status);
    if (!alert.ok()) return alert.error().Within(fmt::format("alerts[{}]", alerts.size()));
    alerts.push_back(*std::move(alert));
  }
  return alerts;
}

}  // namespace profd
