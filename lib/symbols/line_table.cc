#include "lib/symbols/line_table.h"

#include <fmt/format.h>

#include <unordered_map>

#include "lib/base/text.h"

namespace profd {
namespace {

constexpr uint64_t kFirstString = uint64_t{1} << 63;

}  // namespace

std::string_view LineTable::Intern(std::string_view text) {
  const auto known = strings_.find(text);
  return known != strings_.end() ? *known : *strings_.insert(StoredName(text)).first;
}

void LineTable::Add(uint64_t offset, std::span<const SourceFrame> frames) {
  if (frames.empty() || frames.size() > kMostInlined || offset >= kFirstString) return;
  std::vector<SourceFrame> kept;
  for (const auto& [function, file, line] : frames) {
    kept.push_back({Intern(function), Intern(file), line});
  }
  frames_[offset] = std::move(kept);
}

Status LineTable::Add(const SymbolTable& stored, const std::set<uint64_t>& offsets) {
  std::map<uint64_t, std::vector<uint32_t>> entries;
  std::map<uint64_t, std::string> strings;  // Only those that the entries use.
  // Far more than real code has on average.
  size_t numbers_left = 3 * (16 * offsets.size() + 64 * kMostInlined);
  PROFD_TRY(stored.ForEach([&](const SymbolTable::Symbol& symbol) {
    if (symbol.address >= kFirstString) {
      const auto used = strings.find(symbol.address - kFirstString);
      if (used != strings.end()) used->second = symbol.name;
    } else if (offsets.contains(symbol.address) && !entries.contains(symbol.address) &&
               numbers_left >= 3 * kMostInlined) {
      std::vector<uint32_t>& numbers = entries[symbol.address];
      for (const std::string_view word : Split(symbol.name, ' ')) {
        if (numbers.size() == 3 * kMostInlined) break;
        numbers.push_back(ParseInteger<uint32_t>(word).value_or(0));
        if (numbers.size() % 3 != 0) strings.try_emplace(numbers.back());
      }
      numbers_left -= numbers.size();
    }
    return Status();
  }));
  for (const auto& [offset, numbers] : entries) {
    std::vector<SourceFrame> frames;
    for (size_t i = 0; i + 2 < numbers.size(); i += 3) {
      frames.push_back({strings[numbers[i]], strings[numbers[i + 1]], numbers[i + 2]});
    }
    Add(offset, frames);
  }
  return {};
}

std::span<const SourceFrame> LineTable::At(uint64_t offset) const {
  const auto found = frames_.find(offset);
  return found != frames_.end() ? found->second : std::span<const SourceFrame>();
}

SymbolList LineTable::ToSymbols() const {
  std::unordered_map<std::string_view, size_t> numbers;
  for (const std::string& text : strings_) numbers.emplace(text, numbers.size());
  SymbolList list{.source = SymbolSource::kLines};
  for (const auto& [offset, frames] : frames_) {
    std::string name;
    for (const auto& [function, file, line] : frames) {
      name += fmt::format("{} {} {} ", numbers[function], numbers[file], line);
    }
    list.symbols.push_back({offset, offset + 1, list.Keep(std::move(name))});
  }
  uint64_t address = kFirstString;
  for (const std::string& text : strings_) {
    list.symbols.push_back({address, address + 1, text});
    ++address;
  }
  return list;
}

}  // namespace profd
