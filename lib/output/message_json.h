#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "lib/base/result.h"
#include "profd/v1/explain.pb.h"

namespace profd {

// In protobuf's mapping, with the proto's field names.
Result<std::string> JsonTextOf(const google::protobuf::Message& message);

// The same, or null if it has none.
nlohmann::ordered_json JsonOf(const google::protobuf::Message& message);

nlohmann::ordered_json FindingsJson(std::span<const v1::Finding> findings);

}  // namespace profd
