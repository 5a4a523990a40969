#pragma once

#include <string_view>

namespace profd {

std::string_view Version();

}  // namespace profd
