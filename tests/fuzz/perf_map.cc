// A JIT compiler's perf map, from its text to the names in a stored table.
#include "symbols/perf_map.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "fuzz/symbol_checks.h"

namespace profd::fuzz {
namespace {

// The slow and plain way: the last line that covers an address names it.
void CheckNameAt(uint64_t address, const std::vector<RawSymbol>& lines, const SymbolTable& table) {
  const auto line = std::find_if(lines.rbegin(), lines.rend(), [&](const RawSymbol& symbol) {
    return symbol.start <= address && address < symbol.end;
  });
  const std::optional<std::string> name = table.NameAt(address);
  Expect(name.has_value() == (line != lines.rend()));
  if (!name) return;
  const std::string expected = Printable(line->name);
  Expect(expected.size() <= kMaxSymbolName
             ? *name == expected
             : name->ends_with("...") && expected.starts_with(name->substr(0, name->size() - 3)));
}

bool RunPerfMap(std::string_view text) {
  std::vector<RawSymbol> lines;
  ParsePerfMap(text, lines);
  SymbolList list{.source = SymbolSource::kPerfMap, .symbols = lines};
  FlattenByOrder(list.symbols);
  const TablePtr table = CheckedTableOf(list);
  for (const RawSymbol& line : lines) {
    for (const uint64_t address : {line.start - 1, line.start, line.end - 1, line.end}) {
      CheckNameAt(address, lines, *table);
    }
  }

  // A map that is read while it is being written gives the same lines, only fewer.
  std::vector<RawSymbol> early;
  ParsePerfMap(text.substr(0, text.size() / 2), early);
  Expect(early.size() <= lines.size());
  Expect(std::equal(early.begin(), early.end(), lines.begin(), [](const auto& a, const auto& b) {
    return a.start == b.start && a.end == b.end && a.name == b.name;
  }));
  return !lines.empty();
}

std::vector<std::string> PerfMapSeeds() {
  std::string two_blocks;
  for (uint32_t i = 0; i <= kSymbolsPerBlock; ++i) two_blocks += fmt::format("{:x} 3 f\n", 2 * i);
  return {"1000 40 LazyCompile:*spin /srv/spin.js:1\n1010 8 inner\r\n0x1000 0X4 java.lang.Ü\n10",
          "ffffffffffffff00 ff top\n0 40000000 \x1b[2Jwide\n", two_blocks,
          "10 10 " + std::string(kMaxSymbolName / 4, '\x01') + "€\n"};
}

}  // namespace

Target PerfMapTarget() { return {"perf_map", RunPerfMap, PerfMapSeeds}; }

}  // namespace profd::fuzz
