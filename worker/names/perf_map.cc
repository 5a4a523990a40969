#include "worker/names/perf_map.h"

#include <optional>

#include "lib/base/text.h"

namespace profd {
namespace {

std::optional<uint64_t> TakeHex(std::string_view& line) {
  std::string_view word = TakeWord(line);
  if (word.starts_with("0x") || word.starts_with("0X")) word.remove_prefix(2);
  return ParseInteger<uint64_t>(word, 16);
}

}  // namespace

void ParsePerfMap(std::string_view text, std::vector<RawSymbol>& symbols) {
  for (size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    std::string_view line = text.substr(0, end);
    text.remove_prefix(end + 1);
    const std::optional<uint64_t> start = TakeHex(line);
    const std::optional<uint64_t> size = TakeHex(line);
    const std::string_view name = Trim(line);
    if (!start || !size || !IsPlausibleCode(*start, *size) || name.empty()) continue;
    symbols.push_back({*start, *start + *size, name});
  }
}

}  // namespace profd
