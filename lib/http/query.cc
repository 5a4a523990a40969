#include "lib/http/query.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"

namespace profd {
namespace {

Result<std::string> Unescape(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      plain += text[i] == '+' ? ' ' : text[i];
      continue;
    }
    const std::optional<std::string> byte = FromHex(text.substr(i + 1, 2));
    if (!byte || byte->size() != 1) {
      return Error{Code::kInvalidArgument,
                   fmt::format("\"{}\" has a bad escape; write a % as %25", Printable(text))};
    }
    plain += *byte;
    i += 2;
  }
  return plain;
}

}  // namespace

Result<std::vector<QueryParameter>> ParseQuery(std::string_view query) {
  std::vector<QueryParameter> parameters;
  for (const std::string_view part : Split(query, '&')) {
    const std::string_view name = part.substr(0, part.find('='));
    QueryParameter& parameter = parameters.emplace_back();
    parameter.is_bare = name.size() == part.size();
    PROFD_ASSIGN(parameter.name, Unescape(name));
    PROFD_ASSIGN(parameter.value, Unescape(part.substr(std::min(name.size() + 1, part.size()))));
  }
  return parameters;
}

}  // namespace profd
