#include "lib/base/typed_text.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <memory>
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

// Null for UTF-8. Without a byte order mark, the zero half of a first ASCII character tells.
const char* Utf16Encoding(std::string_view bytes) {
  if (bytes.size() < 2) return nullptr;
  if (bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0)) return "UTF-16LE";
  if (bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0)) return "UTF-16BE";
  return nullptr;
}

Result<std::string> ToUtf8(std::string bytes, const char* encoding) {
  const Error unreadable{Code::kInvalidArgument, "not readable as text; save it as UTF-8"};
  const iconv_t opened = iconv_open("UTF-8", encoding);
  if (reinterpret_cast<intptr_t>(opened) == -1) return unreadable;
  const std::unique_ptr<void, int (*)(iconv_t)> converter(opened, iconv_close);
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv(converter.get(), &in, &in_left, &out, &out_left);
  text.resize(text.size() - out_left);
  if (in_left > 0 || text.find('\0') != std::string::npos) return unreadable;
  return text;
}

}  // namespace

std::string NormalizeTyped(std::string_view text) {
  std::string normal;
  while (!text.empty()) {
    if (TakePrefix(text, "\u00a0") || TakePrefix(text, "\u202f") || TakePrefix(text, "\t")) {
      normal += ' ';
      continue;
    }
    normal += text[0] >= 'A' && text[0] <= 'Z' ? static_cast<char>(text[0] - 'A' + 'a') : text[0];
    text.remove_prefix(1);
  }
  return std::string(Trim(normal));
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
    return std::pair(std::min({whole, misplaced, cut_short}), whole);
  };
  const auto nearest = std::ranges::min_element(candidates, {}, distance);
  return nearest == candidates.end() ? "" : *nearest;
}

Result<std::string> DecodeTextFile(std::string_view bytes) {
  std::string converted;
  if (const char* encoding = Utf16Encoding(bytes)) {
    PROFD_ASSIGN(converted, ToUtf8(std::string(bytes), encoding));
    bytes = converted;
  }
  while (TakePrefix(bytes, "\ufeff")) {
  }
  std::string text;
  while (!bytes.empty()) {
    if (TakePrefix(bytes, "\r\r\n") || TakePrefix(bytes, "\r\n") || TakePrefix(bytes, "\r")) {
      text += '\n';
    } else {
      text += bytes[0];
      bytes.remove_prefix(1);
    }
  }
  return text;
}

}  // namespace profd
