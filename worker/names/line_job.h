// The argument and the note of kLinesJob.
#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "lib/recording/binary.h"
#include "lib/symbols/line_table.h"

namespace profd {

struct LineJob {
  Identity identity;
  std::vector<CodeSegment> segments;  // From its symbol table, for when the binary is gone.
  std::set<uint64_t> offsets;
  bool supplement_sought = false;  // It is among the files, or it cannot be had.

  std::string Encode() const;
  static LineJob Decode(std::string_view bytes);
};

// What would help a job that gave no table. It is from a hostile file.
struct WantedFiles {
  std::string debug_link;
  std::string supplement_path;
  std::string supplement_id;  // Set if the debug file was found, and refers to one that dwz made.

  std::string Encode() const;
  static WantedFiles Decode(std::string_view bytes);
};

// In the worker. The files are any that may be the binary, its debug file or that one's supplement.
std::optional<LineTable> ReadLines(std::span<const int> fds, const LineJob& job,
                                   WantedFiles& wanted);

}  // namespace profd
