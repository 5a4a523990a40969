// The source lines of some instructions of one binary.
//
// It is stored as a symbol table whose source is kLines. The symbol at an instruction's offset in
// the file has numbers for a name: three for each SourceFrame, which are its function, its file and
// its line. The first two count the strings, which are the symbols from offset 2^63 on.
#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "lib/symbols/symbol_table.h"
#include "lib/symbols/table_builder.h"

namespace profd {

// Its texts are Printable.
struct SourceFrame {
  std::string_view function;  // Empty for the outermost, which the symbol table names.
  std::string_view file;      // Empty if unknown.
  uint32_t line = 0;          // 0 if unknown.
};

class LineTable {
 public:
  static constexpr size_t kMostInlined = 64;

  LineTable() = default;
  LineTable(LineTable&&) = default;
  LineTable& operator=(LineTable&&) = default;

  // Innermost first. Nothing is kept of more than kMostInlined.
  void Add(uint64_t offset, std::span<const SourceFrame> frames);
  // Takes these offsets from a stored table, which may be hostile.
  Status Add(const SymbolTable& stored, const std::set<uint64_t>& offsets);

  std::span<const SourceFrame> At(uint64_t offset) const;
  bool empty() const { return frames_.empty(); }

  // Valid while this is.
  SymbolList ToSymbols() const;

 private:
  std::string_view Intern(std::string_view text);

  std::set<std::string, std::less<>> strings_;
  std::map<uint64_t, std::vector<SourceFrame>> frames_;
};

}  // namespace profd
