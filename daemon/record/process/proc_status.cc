#include "daemon/record/process/proc_status.h"

#include <string>

#include "lib/base/text.h"

namespace profd {

std::vector<uint32_t> StatusNumbers(std::string_view status, std::string_view name) {
  const std::string key = "\n" + std::string(name) + ":";
  const size_t at = status.find(key);
  if (at == std::string_view::npos) return {};
  std::string_view line = status.substr(at + key.size());
  line = line.substr(0, line.find('\n'));
  std::vector<uint32_t> numbers;
  while (const auto number = ParseInteger<uint32_t>(TakeWord(line))) numbers.push_back(*number);
  return numbers;
}

}  // namespace profd
