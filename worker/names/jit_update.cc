#include "worker/names/jit_update.h"

#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <map>
#include <span>

#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "worker/names/demangle.h"
#include "worker/names/jitdump.h"
#include "worker/names/perf_map.h"

namespace profd {
namespace {

using Kind = Generation::Kind;

constexpr uint64_t kMaxPerfMapBytes = 128 * kMiB;
constexpr Nanos kBirthSlack = 50 * kMillisecond;

uint64_t HashOf(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

// All the code that a process has had, in the order in which it came.
class CodeHistory {
 public:
  explicit CodeHistory(SymbolList& list) : list_(list) {}

  Status Restore(const SymbolTable& table) {
    std::vector<Item> stored;
    const bool dated = table.details().generations > 0;
    PROFD_TRY(table.ForEach([&](const SymbolTable::Symbol& symbol) {
      stored.push_back(
          {{symbol.address, symbol.address + symbol.size, list_.Keep(std::string(symbol.name))},
           dated ? symbol.generation : Generation{.kind = Kind::kListed}});
      return Status();
    }));
    std::ranges::stable_sort(stored, {}, [](const Item& item) { return item.generation.order; });
    for (const Item& item : stored) Append(item);
    return {};
  }

  void Add(RawSymbol symbol, const Generation& generation) {
    const std::optional<std::string> plain = Demangle(symbol.name);
    std::string name = StoredName(plain ? *plain : symbol.name);
    const RawSymbol* present = At(symbol.start, generation.kind);
    if (present != nullptr && present->end == symbol.end && present->name == name) return;
    symbol.name = list_.Keep(std::move(name));
    Append({symbol, generation});
  }

  // The latest code of that file that starts there, unless other code has come over it.
  const RawSymbol* At(uint64_t start, Kind kind) {
    const auto found = PresentOf(kind).find(start);
    return found != PresentOf(kind).end() ? &items_[found->second].symbol : nullptr;
  }

  // Moves it all into the list, but for the oldest if there is too much: first code that has ended.
  void Finish(size_t most) {
    Nanos& horizon = list_.jit.horizon;
    if (items_.size() > most) {
      std::vector<Nanos> ends;
      for (const Item& item : items_) {
        if (item.ended != kNever) ends.push_back(item.ended);
      }
      std::ranges::sort(ends);
      const size_t dropped = std::min(items_.size() - most / 2, ends.size());
      if (dropped > 0) horizon = std::max(horizon, ends[dropped - 1]);
      std::erase_if(items_, [&](const Item& item) { return item.ended <= horizon; });
    }
    if (items_.size() > most) {
      items_.erase(items_.begin(), items_.end() - static_cast<ptrdiff_t>(most));
      list_.jit.trimmed = 1;
    }
    for (uint32_t i = 0; i < items_.size(); ++i) items_[i].generation.order = i;
    std::ranges::stable_sort(items_, {}, [](const Item& item) { return item.symbol.start; });
    for (const Item& item : items_) {
      list_.symbols.push_back(item.symbol);
      list_.generations.push_back(item.generation);
    }
  }

 private:
  struct Item {
    RawSymbol symbol;
    Generation generation;
    Nanos ended = kNever;
  };
  using Present = std::map<uint64_t, size_t>;  // By start, and disjoint.

  Present& PresentOf(Kind kind) { return kind == Kind::kExact ? in_dump_ : in_map_; }

  void Append(const Item& item) {
    Present& present = PresentOf(item.generation.kind);
    auto next = present.lower_bound(item.symbol.start);
    if (next != present.begin() && items_[std::prev(next)->second].symbol.end > item.symbol.start) {
      --next;
    }
    for (; next != present.end() && next->first < item.symbol.end; next = present.erase(next)) {
      items_[next->second].ended = item.generation.by;
    }
    present[item.symbol.start] = items_.size();
    items_.push_back(item);
  }

  SymbolList& list_;
  std::vector<Item> items_;
  Present in_map_;
  Present in_dump_;
};

// The text up to `end`, or as much of it as the limit allows.
Result<std::string> ReadMapBefore(int fd, uint64_t end, uint64_t begin = 0) {
  std::string text(std::min(end - begin, kMaxPerfMapBytes), '\0');
  const ssize_t got = pread(fd, text.data(), text.size(), static_cast<off_t>(end - text.size()));
  if (got < 0) return SystemError("cannot read the map");
  text.resize(got);
  return text;
}

Result<uint64_t> HashMapBefore(int fd, uint64_t end) {
  PROFD_ASSIGN(const std::string text, ReadMapBefore(fd, end));
  return HashOf(text);
}

// Up to when a file that was last read as `source` is known to have told all.
Nanos SettledBefore(const JitSource& source, const FileGrowth& growth) {
  const bool silence_counts = source.whole != 0 || source.bytes == 0;
  return silence_counts ? std::max(source.settled, growth.unchanged_at) : source.settled;
}

Status AddMap(int fd, const JitUpdate& update, JitState& state, CodeHistory& history) {
  JitSource& source = state.map;
  if (source.bytes == 0) state.late = update.late ? 1 : 0;
  const bool late = state.late != 0;
  if (!late) source.settled = SettledBefore(source, update.map);

  std::span<const FileMark> marks = update.map.marks;
  PROFD_ASSIGN(const uint64_t hash, HashMapBefore(fd, source.bytes));
  if (source.bytes > 0 && (source.bytes > marks.back().bytes || hash != source.hash)) {
    source.bytes = 0;
    marks = marks.last(1);  // The others may have been of either content.
  }
  for (const FileMark& mark : marks) {
    if (mark.bytes < source.bytes || mark.bytes > marks.back().bytes) continue;
    PROFD_ASSIGN(std::string text, ReadMapBefore(fd, mark.bytes, source.bytes));
    const Nanos by = std::max(mark.written, source.settled);
    if (mark.bytes - source.bytes > kMaxPerfMapBytes) {
      if (source.bytes > 0) state.horizon = by;  // The lines left out may have replaced any name.
      text.erase(0, text.find('\n'));
      source.bytes = mark.bytes - text.size();
    }
    std::vector<RawSymbol> lines;
    ParsePerfMap(text, lines);
    for (const RawSymbol& line : lines) {
      history.Add(
          line, {.after = source.settled, .by = by, .kind = late ? Kind::kListed : Kind::kLogged});
    }
    source.bytes += text.rfind('\n') + 1;
    // Half a line shows that the runtime buffers them, so it may have made more code since.
    source.whole = source.bytes == mark.bytes && !late ? 1 : 0;
    source.settled = source.whole != 0 ? std::max(mark.time, by) : by;
  }
  PROFD_ASSIGN(source.hash, HashMapBefore(fd, source.bytes));
  return {};
}

Status AddDump(int fd, const JitUpdate& update, JitSource& source, CodeHistory& history) {
  const FileMark& mark = update.dump.marks.back();
  source.settled = SettledBefore(source, update.dump);
  PROFD_ASSIGN(const std::string header, ReadJitDumpHeader(fd));
  if (std::exchange(source.hash, HashOf(header)) != source.hash || source.bytes > mark.bytes) {
    source.bytes = 0;
  }
  Nanos latest = source.settled;
  const auto add = [&](const DumpedCode& code) {
    const RawSymbol* moved =
        code.name.empty() ? history.At(code.moved_from, Kind::kExact) : nullptr;
    const std::string_view name = moved != nullptr ? moved->name : code.name;
    if (name.empty() || !IsPlausibleCode(code.start, code.size)) return;
    // A runtime with another clock leaves only the time at which the record was seen.
    const bool timed = code.time >= update.born - kBirthSlack && code.time <= mark.time + kSecond;
    const Generation generation{.after = timed ? code.time : source.settled,
                                .by = timed ? code.time : std::max(mark.written, source.settled),
                                .kind = Kind::kExact};
    latest = std::max(latest, generation.by);
    history.Add({code.start, code.start + code.size, name}, generation);
  };
  PROFD_ASSIGN(source.bytes, ReadJitDump(fd, source.bytes, mark.bytes, add));
  source.whole = source.bytes == mark.bytes ? 1 : 0;
  source.settled = source.whole != 0 ? std::max(mark.time, latest) : latest;
  return {};
}

}  // namespace

std::string EncodeJitUpdate(const JitUpdate& update) {
  std::string out;
  PutSigned(out, update.born);
  PutVarint(out, update.late ? 1 : 0);
  for (const FileGrowth* file : {&update.map, &update.dump}) {
    PutSigned(out, file->unchanged_at);
    PutVarint(out, file->marks.size());
    for (const FileMark& mark : file->marks) PutRaw(out, mark);
  }
  return out;
}

JitUpdate DecodeJitUpdate(std::string_view bytes) {
  ByteReader in(bytes);
  JitUpdate update{in.Signed(), in.Varint() != 0};
  for (FileGrowth* file : {&update.map, &update.dump}) {
    file->unchanged_at = in.Signed();
    file->marks.resize(in.Count());
    for (FileMark& mark : file->marks) mark = in.Raw<FileMark>();
  }
  return update;
}

Result<SymbolList> UpdateJitSymbols(const SymbolTable* earlier, int map, int dump,
                                    const JitUpdate& update, size_t most_generations) {
  SymbolList list{.source = SymbolSource::kPerfMap};
  CodeHistory history(list);
  if (earlier != nullptr) {
    list.jit = earlier->details().jit;
    PROFD_TRY(history.Restore(*earlier));
  }
  list.jit.born = update.born;
  if (!update.map.marks.empty()) PROFD_TRY(AddMap(map, update, list.jit, history));
  if (!update.dump.marks.empty()) PROFD_TRY(AddDump(dump, update, list.jit.dump, history));
  history.Finish(most_generations);
  return list;
}

}  // namespace profd
