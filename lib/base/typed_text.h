// Helpers for reading what people type.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace profd {

// In lower case and trimmed, with tabs and the no-break spaces of pasted text as plain spaces.
std::string NormalizeTyped(std::string_view text);

// Removes the prefix if it is there.
bool TakePrefix(std::string_view& text, std::string_view prefix);

// Removes and returns the leading digits.
std::string_view TakeDigits(std::string_view& text);

// The candidate that is fewest typing mistakes away; empty only if there are none.
std::string NearestName(std::string_view typed, const std::vector<std::string>& candidates);

}  // namespace profd
