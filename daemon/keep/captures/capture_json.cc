#include "daemon/keep/captures/capture_json.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "lib/base/rfc3339.h"
#include "lib/base/text.h"
#include "lib/output/coverage_json.h"
#include "lib/output/message_json.h"

namespace profd {
namespace {

using Json = nlohmann::ordered_json;

}  // namespace

std::string CaptureJson(const Capture& capture, std::span<const v1::Finding> findings) {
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
  json["coverage"] =
      CoverageJson(capture.held_begin, capture.held_end, capture.holes, capture.wall_offset);
  json["findings"] = FindingsJson(findings);
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace profd
