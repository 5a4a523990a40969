#include "client/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace profd::client {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

bool CanOverwriteLines() {
  const char* kind = std::getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb");
}

}  // namespace

Console::Console() : terminal_(CanOverwriteLines()) {}

Status Console::Print(std::string_view data) {
  ShowProgress("");
  const std::lock_guard lock(mutex_);
  const Status written = WriteAll(STDOUT_FILENO, data);
  if (written.ok()) return {};
  return SystemError("cannot write to standard output", written.error().system_errno);
}

void Console::Note(std::string_view message) {
  if (!quiet_) Say("", message);
}

void Console::Warn(std::string_view message) { Say("profctl: warning: ", message); }
void Console::Fail(std::string_view message) { Say("profctl: ", message); }

void Console::Say(std::string_view prefix, std::string_view message) {
  std::string text(prefix);
  for (const std::string_view line : Split(message, '\n')) text += Printable(line) + "\n";
  PrintAside(text);
}

void Console::PrintAside(std::string_view data) {
  const std::lock_guard lock(mutex_);
  const std::string_view erase = std::exchange(progress_shown_, false) ? kEraseLine : "";
  // There is nowhere left to report a failure of this.
  std::ignore = WriteAll(STDERR_FILENO, fmt::format("{}{}", erase, data));
}

void Console::ShowProgress(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (!terminal_ || quiet_ || (line.empty() && !progress_shown_)) return;
  progress_shown_ = !line.empty();
  std::ignore = WriteAll(STDERR_FILENO, fmt::format("{}{}", kEraseLine, line));
}

size_t CharactersIn(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xc0) != 0x80; });
}

std::string FormatTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    // A last cell may run on past the columns of other rows.
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::max(widths[i], CharactersIn(Printable(row[i])));
    }
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string cell = Printable(row[i]);
      line += cell;
      if (i + 1 < row.size()) line.append(widths[i] + 2 - CharactersIn(cell), ' ');
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

}  // namespace profd::client
