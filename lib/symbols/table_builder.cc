#include "lib/symbols/table_builder.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <numeric>
#include <queue>
#include <tuple>

#include "lib/base/bytes.h"
#include "lib/base/text.h"

namespace profd {
namespace {

// Which of two aliases to show.
bool HasMoreMerit(const RawSymbol& a, const RawSymbol& b) {
  const auto merit = [](const RawSymbol& symbol) {
    const auto underscores = static_cast<int64_t>(symbol.name.find_first_not_of('_'));
    return std::tuple(symbol.sized, symbol.binding, -underscores, symbol.name.size(), symbol.name);
  };
  return merit(a) > merit(b);
}

// kallsyms comes in order of address, and is read at each boot.
void SortByAddressAndMerit(std::vector<RawSymbol>& symbols) {
  const auto lower = [](const RawSymbol& a, const RawSymbol& b) { return a.start < b.start; };
  RawSymbol* const end = symbols.data() + symbols.size();
  if (!std::is_sorted(symbols.data(), end, lower)) std::sort(symbols.data(), end, lower);
  for (RawSymbol *first = symbols.data(), *last = first; first != end; first = last) {
    while (last != end && last->start == first->start) ++last;
    if (last - first > 1) std::sort(first, last, HasMoreMerit);
  }
}

bool IsFlat(const std::vector<RawSymbol>& symbols) {
  uint64_t position = 0;
  for (const RawSymbol& symbol : symbols) {
    if (symbol.start < position || symbol.end <= symbol.start) return false;
    position = symbol.end;
  }
  return true;
}

}  // namespace

std::string StoredName(std::string_view name) {
  std::string text = Printable(name.substr(0, kMaxSymbolName + 1));
  if (text.size() <= kMaxSymbolName) return text;
  constexpr std::string_view kEllipsis = "...";
  size_t cut = kMaxSymbolName - kEllipsis.size();
  while ((text[cut] & 0xc0) == 0x80) --cut;  // Not inside a character.
  return text.replace(cut, std::string::npos, kEllipsis);
}

void FlattenByOrder(std::vector<RawSymbol>& symbols) {
  if (IsFlat(symbols)) return;
  std::vector<size_t> by_start(symbols.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::sort(by_start, {}, [&](size_t i) { return symbols[i].start; });

  std::vector<RawSymbol> flat;
  std::priority_queue<size_t> open;
  size_t previous = SIZE_MAX;
  uint64_t position = 0;
  for (auto next = by_start.begin(); next != by_start.end() || !open.empty();) {
    if (open.empty()) position = symbols[*next].start;
    while (next != by_start.end() && symbols[*next].start <= position) open.push(*next++);
    while (!open.empty() && symbols[open.top()].end <= position) open.pop();
    if (open.empty()) continue;

    RawSymbol piece = symbols[open.top()];
    piece.start = position;
    if (next != by_start.end()) piece.end = std::min(piece.end, symbols[*next].start);
    if (open.top() == previous) {
      flat.back().end = piece.end;
    } else {
      flat.push_back(piece);
    }
    previous = open.top();
    position = piece.end;
  }
  symbols = std::move(flat);
}

void FlattenByNesting(std::vector<RawSymbol>& symbols) {
  SortByAddressAndMerit(symbols);
  size_t kept = 0;
  uint64_t covered = 0;  // How far the functions so far reach.
  for (const RawSymbol symbol : symbols) {
    RawSymbol* last = kept > 0 ? &symbols[kept - 1] : nullptr;
    if (last != nullptr && last->start == symbol.start) {
      if (symbol.sized) last->end = std::max(last->end, symbol.end);
    } else if (symbol.sized || symbol.start >= covered) {
      if (last != nullptr && !last->sized) last->end = std::min(last->end, symbol.start);
      symbols[kept++] = symbol;
    }
    if (symbol.sized) covered = std::max(covered, symbol.end);
  }
  symbols.resize(kept);
  FlattenByOrder(symbols);
}

Result<std::string> EncodeTable(const SymbolList& list) {
  const Error too_large{Code::kResourceExhausted, "its symbols take more than 256 MiB"};
  const size_t count = list.symbols.size();
  TableHeader header{.source = list.source,
                     .machine = list.machine,
                     .segments = static_cast<uint32_t>(list.segments.size()),
                     .symbols = static_cast<uint32_t>(count)};
  std::string table;
  // Touching new memory is much of the cost, so the table is written once and in place.
  size_t expected = sizeof header + sizeof(TableDetails) +
                    list.generations.size() * sizeof(Generation) +
                    list.segments.size() * sizeof(CodeSegment);
  for (const RawSymbol& symbol : list.symbols) {
    expected += 2 * sizeof(SymbolEntry) + std::min<size_t>(symbol.name.size(), kMaxSymbolName);
  }
  table.reserve(std::min(expected, kMaxTableBytes));
  PutRaw(table, header);
  const auto nameless = std::ranges::count(list.symbols, std::string_view(), &RawSymbol::name);
  PutRaw(table, TableDetails{static_cast<uint32_t>(count - nameless),
                             static_cast<uint32_t>(list.generations.size()), list.jit});
  for (const CodeSegment& segment : list.segments) PutRaw(table, segment);
  for (size_t i = 0; i < count; i += kSymbolsPerBlock) PutRaw(table, list.symbols[i].start);

  size_t entry_at = table.size();
  const size_t generations_at = entry_at + (count + 1) * sizeof(SymbolEntry);
  const size_t names_at = generations_at + list.generations.size() * sizeof(Generation);
  if (names_at > kMaxTableBytes) return too_large;
  table.resize(generations_at);
  uint64_t reach = 0;
  for (size_t i = 0; i < list.generations.size(); ++i) {
    Generation generation = list.generations[i];
    generation.reach = reach = std::max(reach, list.symbols[i].end);
    PutRaw(table, generation);
  }
  const auto add_entry = [&](uint64_t address, uint64_t size) {
    const SymbolEntry entry{address, static_cast<uint32_t>(std::min<uint64_t>(size, UINT32_MAX)),
                            static_cast<uint32_t>(table.size() - names_at)};
    std::memcpy(&table[entry_at], &entry, sizeof entry);
    entry_at += sizeof entry;
  };
  for (const RawSymbol& symbol : list.symbols) {
    add_entry(symbol.start, symbol.end - symbol.start);
    table += StoredName(symbol.name);
    table += '\0';
    if (table.size() > kMaxTableBytes) return too_large;
  }
  add_entry(0, 0);
  header.names_bytes = table.size() - names_at;
  std::memcpy(table.data(), &header, sizeof header);
  PutRaw(table, static_cast<uint32_t>(
                    crc32_z(0, reinterpret_cast<const Bytef*>(table.data()), table.size())));
  if (table.size() > kMaxTableBytes) return too_large;
  return table;
}

}  // namespace profd
