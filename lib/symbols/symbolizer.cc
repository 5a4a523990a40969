#include "lib/symbols/symbolizer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "lib/base/text.h"
#include "lib/symbols/symbol_table.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr size_t kMaxOpenTables = 64;  // Each holds a descriptor.
constexpr size_t kMaxAbsentKeys = 4096;
// Lookups of JIT code that read more blocks than this draw on one allowance for the whole answer.
constexpr uint64_t kUsualBlocks = 16;
constexpr uint64_t kMostUnusualBlocks = 100'000;
constexpr size_t kMostLabels = 1000;
constexpr size_t kLabelsShown = 5;

class LoadedTables final : public TableSource {
 public:
  explicit LoadedTables(TableLoader loader) : loader_(std::move(loader)) {}

  Result<FoundTable> Find(const std::string& key) override { return FoundTable{loader_(key)}; }
  Result<bool> IsLost(const std::string& /*key*/) override { return false; }
  Result<std::vector<std::string>> KeysStartingWith(const std::string& /*prefix*/) override {
    return std::vector<std::string>();
  }

 private:
  TableLoader loader_;
};

bool WasNotRead(const StoredBinary& binary) {
  const IdOrigin origin = binary.identity.origin;
  return binary.file.kind == BinaryKind::kFile && !NameDependsOnProcess(binary) &&
         (origin == IdOrigin::kNone || origin == IdOrigin::kFileChanged);
}

}  // namespace

struct Symbolizer::Cache {
  struct Entry {
    FoundTable found;
    uint64_t used = 0;
  };
  std::unordered_map<std::string, Entry> open;
  std::unordered_map<std::string, FoundTable> absent;
  uint64_t clock = 0;
  uint64_t unusual_blocks = 0;
  std::set<ProcessKey> too_slow;
};

bool NameDependsOnProcess(const StoredBinary& binary) {
  return binary.file.kind == BinaryKind::kAnonymous ||
         (binary.file.kind == BinaryKind::kFile && binary.identity.build_id.empty() &&
          binary.file.path.starts_with("/memfd:"));
}

std::string BinaryLabel(const StoredBinary& binary) {
  switch (binary.file.kind) {
    case BinaryKind::kFile:
      return std::string(BaseName(binary.file.path));
    case BinaryKind::kAnonymous:
      return "[jit]";
    case BinaryKind::kVdso:
      return "[vdso]";
    case BinaryKind::kKernel:
    case BinaryKind::kKernelSymbol:
      return "[kernel]";
    case BinaryKind::kKernelModule:
      return binary.file.path;
    case BinaryKind::kPython:
      return "[python]";
    case BinaryKind::kJava:
      return "[java]";
    case BinaryKind::kUnknown:
      break;
  }
  return "[unknown]";
}

std::string ListOfLabels(const std::set<std::string>& labels) {
  const size_t shown = std::min(labels.size(), kLabelsShown);
  const auto end = std::next(labels.begin(), static_cast<ptrdiff_t>(shown));
  return fmt::format(
      "{}{}", fmt::join(labels.begin(), end, ", "),
      shown < labels.size() ? fmt::format(" and {} more", labels.size() - shown) : "");
}

std::string RuntimeFunctionName(const FileName& function) {
  const bool with_file = function.kind == BinaryKind::kPython && !function.source.empty();
  return with_file ? function.path + ":" + function.source : function.path;
}

Result<std::vector<FoundTable>> TableSource::FindLines(std::span<const LineRequest> requests,
                                                       const std::function<bool()>& /*cancelled*/) {
  std::vector<FoundTable> found;
  for (const LineRequest& request : requests) {
    PROFD_ASSIGN(found.emplace_back(), Find(LinesKey(request.binary.identity)));
  }
  return found;
}

std::string TableKeyOf(const std::string& boot_id, const StoredBinary& binary,
                       const StoredProcess& process) {
  if (NameDependsOnProcess(binary)) return JitKey(boot_id, process.key);
  const BinaryKind kind = binary.file.kind;
  if (kind == BinaryKind::kKernel) return KernelKey(boot_id);
  if (kind == BinaryKind::kKernelModule)
    return ModuleKey(boot_id, binary.file.path, binary.start, binary.identity.build_id);
  if (!HasFileOffsets(kind) || binary.identity.build_id.empty()) return "";
  return BinaryKey(binary.identity);
}

Symbolizer::Symbolizer(std::string boot_id, std::unique_ptr<TableSource> source)
    : boot_id_(std::move(boot_id)), source_(std::move(source)), cache_(std::make_unique<Cache>()) {}

Symbolizer::Symbolizer(std::string boot_id, TableLoader loader)
    : Symbolizer(std::move(boot_id), std::make_unique<LoadedTables>(std::move(loader))) {}

Symbolizer::~Symbolizer() = default;

template <typename T>
T Symbolizer::Take(Result<T> result) {
  if (result.ok()) return *std::move(result);
  if (status_.ok()) {
    status_ = Error{Code::kUnavailable,
                    fmt::format("cannot load symbols: {}; try again", result.error().message)};
  }
  return T();
}

FrameName Symbolizer::Name(const Dictionary& dictionary, const Frame& frame,
                           const StoredProcess& process, bool return_address, Nanos time) {
  const StoredBinary& binary = dictionary.binaries[frame.binary];
  if (binary.file.kind == BinaryKind::kKernelSymbol) return {binary.file.path};
  if (IsRuntimeFunction(binary.file.kind)) return {RuntimeFunctionName(binary.file), 0, UINT64_MAX};
  const auto unnamed = [&](uint64_t offset) {
    const uint64_t base = binary.file.kind == BinaryKind::kKernelModule ? binary.start : 0;
    return fmt::format("{}+{:#x}", BinaryLabel(binary), offset - base);
  };
  // A call may be its function's last instruction, so that it returns into the next function.
  const uint64_t back = return_address ? 1 : 0;
  if (NameDependsOnProcess(binary)) {
    JitName jit = NameJit(process, dictionary.AddressOf(frame, process) - back, time);
    std::string& name = jit.function.name;
    return {name.empty() ? unnamed(frame.offset) : std::move(name),
            0,
            0,
            jit.from,
            jit.until,
            jit.verdict};
  }
  const TablePtr table = TableOf(binary, process);
  if (!table) return {unnamed(frame.offset)};
  auto found = HasFileOffsets(binary.file.kind) ? table->FunctionAtFileOffset(frame.offset - back)
                                                : table->FunctionAt(frame.offset - back);
  if (!found.ok()) NoteMissing(lost_, binary, process);
  if (!found.ok() || !*found) return {unnamed(frame.offset)};
  auto& [start, end, name] = **found;
  return {name.empty() ? unnamed(start) : std::move(name), start, end};
}

JitName Symbolizer::NameJit(const StoredProcess& process, uint64_t address, Nanos time) {
  const StoredBinary code{{BinaryKind::kAnonymous}};
  const FoundTable found = FindFor(code, process);
  if (!found.table) {
    return {.verdict = found.lost ? JitName::Verdict::kLost : JitName::Verdict::kUnlisted};
  }
  if (cache_->too_slow.contains(process.key)) {
    NoteMissing(lost_, code, process);
    return {.verdict = JitName::Verdict::kLost,
            .map_misleads = true,
            .same_from = address,
            .same_until = address + 1};
  }
  JitName name = NameJitCode(*found.table, address, time, found.checked);
  if (name.searched > kUsualBlocks &&
      (cache_->unusual_blocks += name.searched) > kMostUnusualBlocks) {
    cache_->too_slow.insert(process.key);
  }
  if (name.verdict == JitName::Verdict::kLost) NoteMissing(lost_, code, process);
  return name;
}

TablePtr Symbolizer::TableOf(const StoredBinary& binary, const StoredProcess& process) {
  return FindFor(binary, process).table;
}

FoundTable Symbolizer::FindFor(const StoredBinary& binary, const StoredProcess& process) {
  FoundTable found = Find(TableKeyOf(boot_id_, binary, process));
  found.lost = found.lost || WasNotRead(binary);
  if (found.late || found.lost) NoteMissing(found.late ? late_ : lost_, binary, process);
  return found;
}

FoundTable Symbolizer::Find(const std::string& key) {
  if (const auto kept = kept_.find(key); kept != kept_.end()) return {kept->second};
  Cache& cache = *cache_;
  if (const auto open = cache.open.find(key); open != cache.open.end()) {
    open->second.used = ++cache.clock;
    return open->second.found;
  }
  if (key.empty() || !status_.ok()) return {};
  if (const auto absent = cache.absent.find(key); absent != cache.absent.end()) {
    return absent->second;
  }

  FoundTable found = Take(source_->Find(key));
  if (!found.table) {
    if (cache.absent.size() == kMaxAbsentKeys) cache.absent.clear();
    return cache.absent[key] = found;
  }
  if (cache.open.size() == kMaxOpenTables) {
    cache.open.erase(std::ranges::min_element(cache.open, {},
                                              [](const auto& entry) { return entry.second.used; }));
  }
  cache.open[key] = {found, ++cache.clock};
  return found;
}

void Symbolizer::ExpectTableOf(const StoredBinary& binary) {
  const std::string key = NameDependsOnProcess(binary) ? "" : TableKeyOf(boot_id_, binary, {});
  if (key.empty() ? WasNotRead(binary) : Take(source_->IsLost(key))) NoteMissing(lost_, binary, {});
}

std::vector<std::string> Symbolizer::KeysStartingWith(const std::string& prefix) {
  return Take(source_->KeysStartingWith(prefix));
}

void Symbolizer::Keep(const std::string& key, const TablePtr& table) {
  kept_[key] = table;
  source_->Keep(key, table);
}

Status Symbolizer::LoadLines(const Window& window, const Filter& filter) {
  return lines_.Load(window, filter, *source_);
}

void Symbolizer::NoteMissing(std::set<std::string>& labels, const StoredBinary& binary,
                             const StoredProcess& process) {
  if (labels.size() == kMostLabels) return;
  labels.insert(Printable(NameDependsOnProcess(binary) ? fmt::format("the JIT code of {} ({})",
                                                                     process.name, process.key.pid)
                                                       : BinaryLabel(binary)));
}

std::vector<std::string> Symbolizer::Warnings() const {
  std::vector<std::string> warnings;
  if (!lost_.empty()) {
    warnings.push_back(
        fmt::format("names are missing for {}: the file could not be read or was read too late, or "
                    "its symbols were dropped for lack of room; see `profctl status` on that host",
                    ListOfLabels(lost_)));
  }
  if (!late_.empty()) {
    warnings.push_back(
        fmt::format("names may be missing for {}: the symbols could not be read in time; the host "
                    "is overloaded or a mount has stalled, so ask again later",
                    ListOfLabels(late_)));
  }
  return warnings;
}

WindowFacts WithLostNames(WindowFacts facts, size_t lacking) {
  if (lacking == 0) return facts;
  facts.holes.insert(
      std::ranges::upper_bound(facts.holes, facts.held_begin, {}, &Hole::begin),
      {HoleCause::kLostNames, facts.held_begin, facts.held_end, -1, static_cast<int64_t>(lacking)});
  return facts;
}

}  // namespace profd
