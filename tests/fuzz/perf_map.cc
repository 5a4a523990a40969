// A JIT compiler's perf map or jitdump, from its bytes to the names in a stored table.
#include "worker/names/perf_map.h"

#include <fmt/core.h>

#include <algorithm>

#include "fuzz/symbol_checks.h"
#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "lib/symbols/jit_name.h"
#include "worker/names/jit_update.h"

namespace profd::fuzz {
namespace {

constexpr Nanos kLooked = 100;

// The bytes as one of the two files, which grew in two steps.
TablePtr TableAfterReading(std::string_view bytes, FileGrowth JitUpdate::* as) {
  const UniqueFd file = FileWith(bytes);
  TablePtr table;
  for (const size_t size : {bytes.size() / 2, bytes.size()}) {
    JitUpdate update;
    (update.*as).marks = {{kLooked, size, kLooked}};
    const SymbolList list = ValueOf(UpdateJitSymbols(table.get(), file.get(), file.get(), update));
    table = ValueOf(SymbolTable::Open(FileWith(ValueOf(EncodeTable(list)))));
  }
  return table;
}

bool RunJitDump(std::string_view bytes) {
  const TablePtr table = TableAfterReading(bytes, &JitUpdate::dump);
  Expect(table
             ->ForEach([&](const SymbolTable::Symbol& symbol) {
               const JitName name = NameJitCode(*table, symbol.address, symbol.generation.by);
               Expect(IsPrintable(name.function.name) && name.same_from <= symbol.address &&
                      symbol.address < name.same_until);
               return Status();
             })
             .ok());
  return table->header().symbols > 0;
}

// The slow and plain way: the last line that covers an address names it.
void CheckNameAt(uint64_t address, const std::vector<RawSymbol>& lines, const SymbolTable& table) {
  const auto line = std::find_if(lines.rbegin(), lines.rend(), [&](const RawSymbol& symbol) {
    return symbol.start <= address && address < symbol.end;
  });
  const std::string name = NameJitCode(table, address, kLooked).function.name;
  Expect(name.empty() == (line == lines.rend()));
  if (name.empty() || line->name.starts_with('_')) return;  // It may have been demangled.
  const std::string expected = Printable(line->name);
  Expect(expected.size() <= kMaxSymbolName
             ? name == expected
             : name.ends_with("...") && expected.starts_with(name.substr(0, name.size() - 3)));
}

bool RunPerfMap(std::string_view text) {
  std::vector<RawSymbol> lines;
  ParsePerfMap(text, lines);
  const TablePtr table = TableAfterReading(text, &JitUpdate::map);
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
  return RunJitDump(text) || !lines.empty();
}

std::vector<std::string> PerfMapSeeds() {
  std::string two_blocks;
  for (uint32_t i = 0; i <= kSymbolsPerBlock; ++i) two_blocks += fmt::format("{:x} 3 f\n", 2 * i);
  std::string dump;
  for (const uint32_t word : {0x4a695444, 1, 40, 62, 0, 1, 0, 0, 0, 0, 0, 60}) PutRaw(dump, word);
  for (const uint64_t field : {10, 0, 0x100, 0x100, 2, 0}) PutRaw(dump, field);
  dump.append("f\0cc", 4);
  return {dump,
          "1000 40 LazyCompile:*spin /srv/spin.js:1\n1010 8 inner\r\n0x1000 0X4 java.lang.Ü\n10",
          "ffffffffffffff00 ff top\n0 40000000 \x1b[2Jwide\n", two_blocks,
          "10 10 " + std::string(kMaxSymbolName / 4, '\x01') + "€\n"};
}

}  // namespace

Target PerfMapTarget() { return {"perf_map", RunPerfMap, PerfMapSeeds}; }

}  // namespace profd::fuzz
