// Data goes to standard output, and all else to standard error. Any thread may call.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"
#include "lib/base/units.h"

namespace profd::client {

class Console {
 public:
  Console();

  void BeQuiet() { quiet_ = true; }  // Drops notes and progress.

  Status Print(std::string_view data);

  // These add the newline, and escape what a terminal would obey.
  void Note(std::string_view message);
  void Warn(std::string_view message);
  void Fail(std::string_view message);

  // For a document whose place on standard output is taken.
  void PrintAside(std::string_view data);

  // A line that the next message overwrites; only on a terminal.
  void ShowProgress(std::string_view line);

 private:
  void Say(std::string_view prefix, std::string_view message);

  std::mutex mutex_;
  bool terminal_;
  bool quiet_ = false;
  bool progress_shown_ = false;
};

size_t CharactersIn(std::string_view text);  // Of UTF-8.

// Left-aligned columns of escaped cells.
std::string FormatTable(const std::vector<std::vector<std::string>>& rows);

}  // namespace profd::client
