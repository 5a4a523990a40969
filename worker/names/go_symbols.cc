#include "worker/names/go_symbols.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "worker/elf/go_text.h"

namespace profd {
namespace {

// The table's first word, by the release that introduced its layout.
constexpr uint32_t kGo12 = 0xfffffffb;
constexpr uint32_t kGo116 = 0xfffffffa;
constexpr uint32_t kGo118 = 0xfffffff0;
constexpr uint32_t kGo120 = 0xfffffff1;
constexpr uint64_t kPreamble = 8;  // The magic, padding, and two sizes; then come words.

// Zero outside the bytes.
uint64_t NumberAt(std::string_view bytes, uint64_t offset, size_t size) {
  uint64_t value = 0;
  if (offset <= bytes.size() && size <= bytes.size() - offset) {
    std::memcpy(&value, bytes.data() + offset, size);
  }
  return value;
}

struct FunctionTable {
  std::string_view bytes;
  uint64_t address = 0;
  uint32_t magic = 0;
  size_t word_size = 0;

  uint64_t HeaderWord(uint64_t index) const {
    return NumberAt(bytes, kPreamble + index * word_size, word_size);
  }
  bool relative() const { return magic == kGo118 || magic == kGo120; }
};

std::optional<FunctionTable> RecognizeTable(std::string_view bytes, uint64_t address) {
  const auto magic = static_cast<uint32_t>(NumberAt(bytes, 0, 4));
  if (magic != kGo12 && magic != kGo116 && magic != kGo118 && magic != kGo120) return std::nullopt;
  const uint64_t alignment = NumberAt(bytes, 6, 1);
  const size_t word_size = NumberAt(bytes, 7, 1);
  if (NumberAt(bytes, 4, 2) != 0 || (alignment != 1 && alignment != 2 && alignment != 4) ||
      (word_size != 4 && word_size != 8)) {
    return std::nullopt;
  }
  return FunctionTable{bytes, address, magic, word_size};
}

// Nothing unless the whole table makes sense, since a search may have found it by chance.
std::vector<RawSymbol> ReadFunctions(const ElfFile& file, const FunctionTable& table) {
  uint64_t text = 0;
  uint64_t names = 0;
  uint64_t records = 0;
  uint64_t pairs = kPreamble + table.word_size;
  if (table.magic != kGo12) {
    names = table.HeaderWord(table.relative() ? 3 : 2);
    pairs = records = table.HeaderWord(table.relative() ? 7 : 6);
  }
  if (table.relative()) {
    text = FindGoText(file, table.address, table.word_size).value_or(0);
    if (text == 0) return {};
  }

  // Pairs of an entry point and a record's offset, then the last function's end.
  const size_t field = table.relative() ? sizeof(uint32_t) : table.word_size;
  const auto pair_field = [&](uint64_t i) {
    return NumberAt(table.bytes, pairs + i * field, field);
  };
  const uint64_t count = table.HeaderWord(0);
  if (count > table.bytes.size() / (2 * field)) return {};
  std::vector<RawSymbol> functions;
  for (uint64_t i = 0; i < count; ++i) {
    const uint64_t start = pair_field(2 * i);
    const uint64_t end = pair_field(2 * i + 2);
    const uint64_t record = records + pair_field(2 * i + 1);
    const uint64_t name = names + NumberAt(table.bytes, record + field, sizeof(uint32_t));
    if (end < start || name >= table.bytes.size() ||
        NumberAt(table.bytes, record, field) != start) {
      return {};
    }
    std::string_view text_of_name = table.bytes.substr(name, kMaxSymbolName + 1);
    text_of_name = text_of_name.substr(0, text_of_name.find('\0'));
    if (!text_of_name.empty()) functions.push_back({text + start, text + end, text_of_name});
  }
  return functions;
}

bool AddTableIn(const ElfFile& file, const ElfFile::Section& section, SymbolList& list) {
  const std::string_view content = file.BytesOf(section);
  for (size_t at = 0; at < content.size(); at += sizeof(uint32_t)) {
    const auto table = RecognizeTable(content.substr(at), section.header.sh_addr + at);
    if (!table) continue;
    const std::vector<RawSymbol> functions = ReadFunctions(file, *table);
    list.symbols.insert(list.symbols.end(), functions.begin(), functions.end());
    if (!functions.empty()) return true;
  }
  return false;
}

}  // namespace

bool AddGoFunctions(const ElfFile& file, SymbolList& list) {
  for (const ElfFile::Section& section : file.sections()) {
    if (section.name.ends_with(".gopclntab")) return AddTableIn(file, section, list);
  }
  // An external linker merges the table of a position-independent program into this section.
  const ElfFile::Section* merged = file.FindSection(".data.rel.ro");
  return merged != nullptr && file.FindSection(".go.buildinfo") != nullptr &&
         AddTableIn(file, *merged, list);
}

}  // namespace profd
