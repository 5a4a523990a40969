#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace profd {

// The keys that lead to a value. An array's element has its index, in decimal.
using JsonPlace = std::span<const std::string>;

// Visits each string of a document, and builds no tree, so its memory is a few times its size.
// False if it is not JSON, or is nested too deeply. What was visited must then be ignored.
bool VisitJsonStrings(std::string_view json,
                      const std::function<void(JsonPlace, const std::string&)>& visit);

// The string at one place; empty if there is none.
std::string JsonStringAt(std::string_view json, std::initializer_list<std::string_view> place);

}  // namespace profd
