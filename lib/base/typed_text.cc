#include "lib/base/typed_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_replace.h>

#include <algorithm>
#include <numeric>

#include "lib/base/text.h"

namespace profd {
namespace {

// Insertions, deletions, substitutions and swaps of neighbours each count one.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> old(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(old);
    old.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({old[j] + 1, row[j - 1] + 1, old[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string NormalizeTyped(std::string_view text) {
  return std::string(Trim(absl::StrReplaceAll(absl::AsciiStrToLower(std::string(text)),
                                              {{"\u00a0", " "}, {"\u202f", " "}, {"\t", " "}})));
}

bool TakePrefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view TakeDigits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

std::string NearestName(std::string_view typed, const std::vector<std::string>& candidates) {
  const std::string normal = NormalizeTyped(typed.substr(0, 256));
  const auto last_part = [](std::string_view name) { return name.substr(name.rfind('.') + 1); };
  const auto distance = [&](std::string_view name) {
    const size_t whole = EditDistance(normal, name);
    // A dotted name may be right but for its section, and any name may be cut short.
    const size_t misplaced = 2 + 2 * EditDistance(last_part(normal), last_part(name));
    const size_t cut_short = name.starts_with(normal) ? 2 : whole;
    // Of the sections that have such a key, the first is suggested, and not the shortest.
    return std::pair(std::min({whole, misplaced, cut_short}),
                     normal == last_part(name) ? 0 : whole);
  };
  const auto nearest = std::ranges::min_element(candidates, {}, distance);
  return nearest == candidates.end() ? "" : *nearest;
}

}  // namespace profd
