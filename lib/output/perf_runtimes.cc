#include "lib/output/perf_runtimes.h"

#include <fmt/format.h>

#include "lib/base/text.h"
#include "lib/symbols/table_builder.h"
#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr uint64_t kFirstAddress = uint64_t{1} << 48;
constexpr uint64_t kFileBytes = 64 * kMiB;
constexpr uint64_t kFirstOffset = 0x1000;
constexpr uint64_t kFunctionBytes = 16;
// A function that comes after so many names gets none. They leave room in the file.
constexpr uint64_t kMostNameBytes = 32 * kMiB;

// Readers tell files apart by their paths too.
void Identify(StoredBinary& binary, std::string_view content) {
  const std::string id = DeriveBuildId(content);
  binary.file.path =
      fmt::format("/runtime/{}/{}", ToHex(id.substr(0, 4)), BaseName(binary.file.path));
  binary.identity = {IdOrigin::kContentHash, id};
}

}  // namespace

PerfRuntimes::PerfRuntimes() {
  for (size_t i = 0; i < files_.size(); ++i) {
    files_[i].binary.file = {BinaryKind::kFile, i == 0 ? "python-frames" : "java-frames"};
    Identify(files_[i].binary, "");
    const uint64_t start = kFirstAddress + i * kFileBytes;
    files_[i].placement = {0, start, start + kFileBytes, 0};
  }
}

uint64_t PerfRuntimes::AddressOf(const FileName& function) {
  File& file = files_[function.kind == BinaryKind::kJava];
  std::string name = RuntimeFunctionName(function);
  auto known = file.offsets.find(name);
  if (known == file.offsets.end() && file.name_bytes < kMostNameBytes) {
    file.name_bytes += kFunctionBytes + name.size();
    known =
        file.offsets.emplace(std::move(name), kFirstOffset + file.offsets.size() * kFunctionBytes)
            .first;
  }
  // Readers take one off a caller's address.
  return file.placement.start + (known != file.offsets.end() ? known->second : 0) +
         kFunctionBytes / 2;
}

Result<std::vector<StoredBinary>> PerfRuntimes::Finish(Symbolizer& symbolizer) {
  std::vector<StoredBinary> used;
  for (File& file : files_) {
    if (file.offsets.empty()) continue;
    SymbolList list{.source = SymbolSource::kSymtab};
    list.symbols.resize(file.offsets.size());
    for (const auto& [name, offset] : file.offsets) {
      list.symbols[(offset - kFirstOffset) / kFunctionBytes] = {offset, offset + kFunctionBytes,
                                                                name};
    }
    list.segments = {{0, 0, list.symbols.back().end}};
    PROFD_ASSIGN(const std::string bytes, EncodeTable(list));
    PROFD_ASSIGN(const TablePtr table, TableFromBytes(bytes));
    Identify(file.binary, bytes);
    symbolizer.Keep(BinaryKey(file.binary.identity), table);
    used.push_back(file.binary);
  }
  return used;
}

}  // namespace profd
