// The source lines and inlined functions of one answer's native frames.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lib/recording/window.h"
#include "lib/symbols/line_table.h"

namespace profd {

class TableSource;

// What is wanted of one binary, and the latest process that had it.
struct LineRequest {
  StoredBinary binary;
  ProcessKey process;
  int32_t parent_pid = 0;
  Placement placement;
  std::set<uint64_t> offsets;
};

class SourceLines {
 public:
  // Asks for the instructions that no earlier call has asked for.
  Status Load(const Window& window, const Filter& filter, TableSource& source);

  // Innermost first. Empty if nothing is known.
  std::span<const SourceFrame> Of(const Dictionary& dictionary, const Frame& frame,
                                  bool return_address) const;

  const std::map<std::string, LineTable>& tables() const { return tables_; }  // By LinesKey.

  // Most binaries have no lines, which is worth saying only to someone who asked for them.
  std::vector<std::string> Warnings(bool asked) const;

 private:
  std::map<std::string, LineTable> tables_;
  std::map<std::string, std::set<uint64_t>> asked_;
  std::set<std::string> lacking_;  // Labels.
  std::set<std::string> late_;
  bool too_many_ = false;
};

}  // namespace profd
