// The files of page/, which the build compiles in.
#pragma once

#include <string_view>

namespace profd {

extern const std::string_view kPageStyle;
extern const std::string_view kPageBody;
extern const std::string_view kPageScript;

}  // namespace profd
