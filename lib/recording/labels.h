// What people attach to a host, a capture or a file.
#pragma once

#include <cstddef>
#include <map>
#include <string>

namespace profd {

using Labels = std::map<std::string, std::string>;

inline constexpr size_t kMaxCaptureLabels = 64;
inline constexpr size_t kMaxLabelNameBytes = 128;
inline constexpr size_t kMaxLabelValueBytes = 1024;

}  // namespace profd
