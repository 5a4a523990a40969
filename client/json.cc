#include "client/json.h"

#include <fmt/format.h>
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/wrappers.pb.h>

#include "lib/base/text.h"

namespace profd::client {
namespace {

std::string JsonOf(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string json;
  // It fails only for a time beyond the year 9999.
  if (!google::protobuf::util::MessageToJsonString(message, &json, options).ok()) return "null";
  return std::string(Trim(json));
}

// JSON has no raw newline inside a string, so this touches only the layout.
std::string Indented(std::string_view json) {
  return fmt::format(" {}", fmt::join(Split(json, '\n'), "\n "));
}

}  // namespace

JsonObject& JsonObject::AddFieldsOf(const google::protobuf::Message& message) {
  const std::string json = JsonOf(message);
  if (json.starts_with("{\n")) members_.push_back(json.substr(2, json.size() - 4));
  return *this;
}

JsonObject& JsonObject::AddFieldsOf(const JsonObject& object) {
  members_.insert(members_.end(), object.members_.begin(), object.members_.end());
  return *this;
}

JsonObject& JsonObject::Add(std::string_view name, const google::protobuf::Message& value) {
  members_.push_back(Indented(fmt::format("\"{}\": {}", name, JsonOf(value))));
  return *this;
}

JsonObject& JsonObject::Add(std::string_view name, std::string_view text) {
  google::protobuf::StringValue value;
  value.set_value(Printable(text));
  return Add(name, value);
}

JsonObject& JsonObject::Add(std::string_view name, const std::vector<JsonObject>& list) {
  std::vector<std::string> items;
  for (const JsonObject& item : list) items.push_back(Indented(item.ToString()));
  members_.push_back(Indented(fmt::format("\"{}\": [\n{}\n]", name, fmt::join(items, ",\n"))));
  return *this;
}

std::string JsonObject::ToString() const {
  return fmt::format("{{\n{}\n}}\n", fmt::join(members_, ",\n"));
}

}  // namespace profd::client
