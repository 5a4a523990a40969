#pragma once

#include <string>
#include <vector>

#include "lib/base/cpu_list.h"
#include "lib/base/file.h"

namespace profd {

// The sorted CPUs in a file of the kernel that holds a list such as "0-3,8".
inline Result<std::vector<int>> ReadCpuList(const std::string& path) {
  PROFD_ASSIGN(const std::string text, ReadFile(path));
  return ParseCpuList(text);
}

}  // namespace profd
