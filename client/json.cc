#include "client/json.h"

#include <google/protobuf/util/json_util.h>

#include "lib/base/text.h"

namespace profd::client {
namespace {

nlohmann::ordered_json JsonOf(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string text;
  const bool printed = google::protobuf::util::MessageToJsonString(message, &text, options).ok();
  // Only a time beyond the year 9999 and a string that is not UTF-8 have no JSON.
  auto json = nlohmann::ordered_json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!printed || json.is_discarded()) return nullptr;
  return json;
}

}  // namespace

JsonObject& JsonObject::AddFieldsOf(const google::protobuf::Message& message) {
  if (const auto fields = JsonOf(message); fields.is_object()) members_.update(fields);
  return *this;
}

JsonObject& JsonObject::AddFieldsOf(const JsonObject& object) {
  members_.update(object.members_);
  return *this;
}

JsonObject& JsonObject::Add(std::string_view name, const google::protobuf::Message& value) {
  members_[std::string(name)] = JsonOf(value);
  return *this;
}

JsonObject& JsonObject::Add(std::string_view name, std::string_view text) {
  members_[std::string(name)] = Printable(text);
  return *this;
}

JsonObject& JsonObject::Add(std::string_view name, const std::vector<JsonObject>& list) {
  auto& items = members_[std::string(name)] = nlohmann::ordered_json::array();
  for (const JsonObject& item : list) items.push_back(item.members_);
  return *this;
}

// In ASCII, so that no character from another host can steer a terminal.
std::string JsonObject::ToString() const {
  return members_.dump(1, ' ', /*ensure_ascii=*/true) + "\n";
}

}  // namespace profd::client
