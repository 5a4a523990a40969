#include "client/json.h"

#include "lib/base/text.h"
#include "lib/output/message_json.h"

namespace profd::client {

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
