#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace google::protobuf {
class Message;
}

namespace profd::client {

// A JSON object made of messages, in protobuf's mapping with the proto's field names, and of what
// only the client knows.
class JsonObject {
 public:
  JsonObject& AddFieldsOf(const google::protobuf::Message& message);
  JsonObject& AddFieldsOf(const JsonObject& object);
  JsonObject& Add(std::string_view name, const google::protobuf::Message& value);
  JsonObject& Add(std::string_view name, std::string_view text);
  JsonObject& Add(std::string_view name, const std::vector<JsonObject>& list);

  bool empty() const { return members_.empty(); }
  std::string ToString() const;  // Indented, with a final newline.

 private:
  nlohmann::ordered_json members_ = nlohmann::ordered_json::object();
};

}  // namespace profd::client
