#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace profd {

std::string_view Trim(std::string_view text);

// The non-empty pieces between separators.
std::vector<std::string_view> Split(std::string_view text, char separator);

// Removes and returns the first word of `text`; empty at the end.
std::string_view TakeWord(std::string_view& text);

// What follows the last slash.
std::string_view BaseName(std::string_view path);

// Valid UTF-8 with no control characters: any other byte is written as \xNN. This makes a name
// from a profiled process fit for terminals, logs, JSON and protobuf strings.
std::string Printable(std::string_view bytes);

inline bool Contains(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}
bool StartsWithAny(std::string_view text, std::initializer_list<std::string_view> starts);

// One word for a POSIX shell, quoted if it has to be.
std::string ShellWord(std::string_view text);

std::string ToHex(std::string_view bytes);
std::optional<std::string> FromHex(std::string_view hex);

// The whole of `text` as an integer.
template <typename T>
std::optional<T> ParseInteger(std::string_view text, int base = 10) {
  T value{};
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value, base);
  if (error != std::errc() || stop != end) return std::nullopt;
  return value;
}

}  // namespace profd
