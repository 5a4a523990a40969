// What holds for symbols from any source.
#pragma once

#include "fuzz/fuzz.h"
#include "lib/symbols/symbol_table.h"
#include "lib/symbols/table_builder.h"

namespace profd::fuzz {

// Stores the list, which must be flat, and finds each symbol in the table again.
inline TablePtr CheckedTableOf(const SymbolList& list) {
  TablePtr table = ValueOf(SymbolTable::Open(FileWith(ValueOf(EncodeTable(list)))));
  Expect(table->Verify().ok());
  size_t count = 0;
  uint64_t covered = 0;
  const Status read = table->ForEach([&](const SymbolTable::Symbol& stored) {
    const RawSymbol& symbol = list.symbols.at(count++);
    Expect(symbol.start >= covered && symbol.end > symbol.start && stored.address == symbol.start);
    Expect(IsPrintable(stored.name) && stored.name.size() <= kMaxSymbolName);
    Expect(ValueOf(table->FunctionAt(stored.address + stored.size - 1)).value().name ==
           stored.name);
    covered = symbol.end;
    return Status();
  });
  Expect(read.ok() && count == list.symbols.size());
  return table;
}

}  // namespace profd::fuzz
