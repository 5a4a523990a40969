#include "daemon/record/process/proc_status.h"

#include <unistd.h>

#include <string>

#include "lib/base/text.h"

namespace profd {

std::string_view StatusField(std::string_view status, std::string_view name) {
  const std::string key = "\n" + std::string(name) + ":";
  const size_t at = status.find(key);
  if (at == std::string_view::npos) return {};
  const std::string_view rest = status.substr(at + key.size());
  return rest.substr(0, rest.find('\n'));
}

std::vector<uint32_t> StatusNumbers(std::string_view status, std::string_view name) {
  std::string_view line = StatusField(status, name);
  std::vector<uint32_t> numbers;
  while (const auto number = ParseInteger<uint32_t>(TakeWord(line))) numbers.push_back(*number);
  return numbers;
}

uint64_t ResidentBytesIn(std::string_view statm) {
  TakeWord(statm);
  return ParseInteger<uint64_t>(TakeWord(statm)).value_or(0) * getpagesize();
}

}  // namespace profd
