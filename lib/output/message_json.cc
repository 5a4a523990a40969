#include "lib/output/message_json.h"

#include <google/protobuf/util/json_util.h>

namespace profd {

Result<std::string> JsonTextOf(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string text;
  if (google::protobuf::util::MessageToJsonString(message, &text, options).ok()) return text;
  return Error{Code::kDataLoss,
               "the answer has a time beyond the year 9999, or a name that is not UTF-8"};
}

nlohmann::ordered_json JsonOf(const google::protobuf::Message& message) {
  auto json = nlohmann::ordered_json::parse(JsonTextOf(message).value_or(""), nullptr,
                                            /*allow_exceptions=*/false);
  if (json.is_discarded()) return nullptr;
  return json;
}

nlohmann::ordered_json FindingsJson(std::span<const v1::Finding> findings) {
  auto list = nlohmann::ordered_json::array();
  for (const v1::Finding& finding : findings) list.push_back(JsonOf(finding));
  return list;
}

}  // namespace profd
