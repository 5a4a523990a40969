#include "symbols/symbolizer.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/text.h"
#include "symbols/symbol_table.h"
#include "symbols/table_key.h"

namespace profd {
namespace {

constexpr size_t kMaxOpenTables = 64;  // Each holds a descriptor.
constexpr size_t kMaxAbsentKeys = 4096;

}  // namespace

struct Symbolizer::Cache {
  struct Entry {
    TablePtr table;
    uint64_t used = 0;
  };
  std::unordered_map<std::string, Entry> open;
  std::unordered_set<std::string> absent;
  uint64_t clock = 0;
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
    case BinaryKind::kUnknown:
      break;
  }
  return "[unknown]";
}

Symbolizer::Symbolizer(std::string boot_id, TableLoader loader,
                       std::function<bool(const std::string& key)> being_read)
    : boot_id_(std::move(boot_id)),
      loader_(std::move(loader)),
      being_read_(std::move(being_read)),
      cache_(std::make_unique<Cache>()) {}

Symbolizer::~Symbolizer() = default;

FrameName Symbolizer::Name(const Dictionary& dictionary, const Frame& frame,
                           const StoredProcess& process, bool return_address) {
  const StoredBinary& binary = dictionary.binaries[frame.binary];
  if (binary.file.kind == BinaryKind::kKernelSymbol) return {binary.file.path, true};

  if (const TablePtr table = Table(KeyOf(binary, process))) {
    // A call may be its function's last instruction, so that it returns into the next function.
    const uint64_t back = return_address ? 1 : 0;
    const uint64_t offset = frame.offset - back;
    NameReach reach;
    std::optional<std::string> name =
        HasFileOffsets(binary.file.kind) && !NameDependsOnProcess(binary)
            ? table->NameAtFileOffset(offset, &reach)
            : table->NameAt(dictionary.AddressOf(frame, process) - back, &reach);
    if (name) return {*std::move(name), true, offset - reach.before, offset + reach.after};
  }
  const uint64_t base = binary.file.kind == BinaryKind::kKernelModule ? binary.start : 0;
  return {fmt::format("{}+{:#x}", BinaryLabel(binary), frame.offset - base), false};
}

std::string Symbolizer::KeyOf(const StoredBinary& binary, const StoredProcess& process) {
  if (NameDependsOnProcess(binary)) return JitKey(boot_id_, process.key);
  const BinaryKind kind = binary.file.kind;
  if (kind == BinaryKind::kKernel) return KernelKey(boot_id_);
  if (kind == BinaryKind::kKernelModule)
    return ModuleKey(boot_id_, binary.file.path, binary.start, binary.identity.build_id);
  if (!HasFileOffsets(kind) || binary.identity.build_id.empty()) return "";
  return BinaryKey(binary.identity.build_id);
}

TablePtr Symbolizer::Table(const std::string& key) {
  Cache& cache = *cache_;
  if (const auto found = cache.open.find(key); found != cache.open.end()) {
    found->second.used = ++cache.clock;
    return found->second.table;
  }
  if (key.empty() || !loader_ || cache.absent.contains(key)) return nullptr;

  TablePtr table = loader_(key);
  if (being_read_ && being_read_(key)) late_ = true;
  if (!table) {
    if (cache.absent.size() == kMaxAbsentKeys) cache.absent.clear();
    cache.absent.insert(key);
    return nullptr;
  }
  if (cache.open.size() == kMaxOpenTables) {
    cache.open.erase(std::ranges::min_element(cache.open, {},
                                              [](const auto& entry) { return entry.second.used; }));
  }
  cache.open[key] = {table, ++cache.clock};
  return table;
}

std::string Symbolizer::Warning() const {
  if (!late_) return "";
  return "some frames may have no names yet, because a binary or a perf map could not be read in "
         "time; the host is overloaded or a mount has stalled, so ask again later";
}

}  // namespace profd
