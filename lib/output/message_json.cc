#include "lib/output/message_json.h"

#include <google/protobuf/util/json_util.h>

namespace profd {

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

nlohmann::ordered_json FindingsJson(std::span<const v1::Finding> findings) {
  auto list = nlohmann::ordered_json::array();
  for (const v1::Finding& finding : findings) list.push_back(JsonOf(finding));
  return list;
}

}  // namespace profd
