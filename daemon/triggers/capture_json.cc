#include "triggers/capture_json.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/rfc3339.h"
#include "base/text.h"

namespace profd {
namespace {

using Json = nlohmann::json;

}  // namespace

std::string CaptureJson(const Capture& capture) {
  const auto time = [&](Nanos monotonic) { return Rfc3339(monotonic + capture.wall_offset); };
  const CaptureDetails& details = capture.details;
  Json json;
  json["version"] = 1;
  json["id"] = capture.id;
  json["trigger"] = Printable(capture.trigger_name());
  json["cause"] = std::string(NameOf(details.cause));
  json["reason"] = Printable(details.reason);
  json["note"] = details.note;
  json["creator"] = Printable(details.creator);
  json["created"] = Rfc3339(capture.created.wall);
  json["labels"] = details.labels;
  json["hostname"] = Printable(capture.hostname);
  json["boot_id"] = Printable(capture.boot_id);
  json["start"] = time(capture.begin);
  json["end"] = time(capture.end);
  json["samples"] = capture.samples;
  Json& coverage = json["coverage"];
  coverage["complete"] = capture.holes.empty();
  coverage["held_start"] = time(capture.held_begin);
  coverage["held_end"] = time(capture.held_end);
  coverage["holes"] = Json::array();
  for (const Hole& hole : capture.holes) {
    Json& entry = coverage["holes"].emplace_back();
    entry["cause"] = std::string(NameOf(hole.cause));
    entry["start"] = time(hole.begin);
    entry["end"] = time(hole.end);
    entry["count"] = hole.count;
    if (hole.cpu >= 0) entry["cpu"] = hole.cpu;
  }
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace profd
