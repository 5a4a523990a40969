#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"

namespace profd {

struct QueryParameter {
  std::string name;
  std::string value;     // Any bytes.
  bool is_bare = false;  // It has no "=".
};

// Decodes "a=1&b=x+y%21", in order and with repeats.
Result<std::vector<QueryParameter>> ParseQuery(std::string_view query);

}  // namespace profd
