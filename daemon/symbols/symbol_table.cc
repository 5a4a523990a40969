#include "symbols/symbol_table.h"

#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>

namespace profd {
namespace {

Error Damaged() { return {Code::kDataLoss, "the symbol table is damaged"}; }

}  // namespace

Result<TablePtr> SymbolTable::Open(UniqueFd file) {
  auto table = std::make_shared<SymbolTable>();
  table->file_ = std::move(file);
  TableHeader& header = table->header_;
  PROFD_TRY(table->Read(0, &header, sizeof header));
  if (header.magic != kTableMagic) return Damaged();
  if (header.version > kTableVersion) {
    return Error{Code::kFailedPrecondition, "a newer profd wrote the symbol table"};
  }
  if (header.version != kTableVersion || header.segments > kMaxCodeSegments ||
      header.names_bytes > kMaxTableBytes) {
    return Damaged();
  }

  const uint64_t index_offset = sizeof header + header.segments * sizeof(CodeSegment);
  table->entries_offset_ = index_offset + header.blocks() * sizeof(uint64_t);
  table->names_offset_ =
      table->entries_offset_ + (uint64_t{header.symbols} + 1) * sizeof(SymbolEntry);
  struct stat status{};
  if (fstat(table->fd(), &status) != 0) return SystemError("cannot examine the symbol table");
  if (table->bytes() > kMaxTableBytes || table->bytes() != static_cast<uint64_t>(status.st_size)) {
    return Damaged();
  }

  table->segments_.resize(header.segments);
  table->index_.resize(header.blocks());
  PROFD_TRY(table->Read(sizeof header, table->segments_.data(), index_offset - sizeof header));
  PROFD_TRY(table->Read(index_offset, table->index_.data(), table->entries_offset_ - index_offset));
  return TablePtr(std::move(table));
}

Status SymbolTable::Verify() const {
  uint32_t stored = 0;
  uLong computed = 0;
  PROFD_TRY(Read(bytes() - sizeof stored, &stored, sizeof stored));
  PROFD_TRY(ReadInPieces(bytes() - sizeof stored, [&](std::string_view piece) {
    computed = crc32_z(computed, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    return Status();
  }));
  if (computed != stored) return Damaged();
  return {};
}

std::optional<std::string> SymbolTable::NameAt(uint64_t address, NameReach* reach) const {
  const auto after = std::ranges::upper_bound(index_, address);
  if (after == index_.begin()) return std::nullopt;
  const auto entries = ReadBlock(after - index_.begin() - 1);
  if (!entries.ok()) return std::nullopt;
  const auto next = std::ranges::upper_bound(entries->begin(), entries->end() - 1, address, {},
                                             &SymbolEntry::address);
  if (next == entries->begin()) return std::nullopt;
  const SymbolEntry& entry = *(next - 1);
  if (address - entry.address >= entry.size) return std::nullopt;
  std::string name(next->name - entry.name - 1, '\0');
  if (!Read(names_offset_ + entry.name, name.data(), name.size()).ok()) return std::nullopt;
  if (reach != nullptr) {
    *reach = {address - entry.address, entry.size - (address - entry.address)};
    if (next->address > address) reach->after = std::min(reach->after, next->address - address);
  }
  return name;
}

std::optional<std::string> SymbolTable::NameAtFileOffset(uint64_t offset, NameReach* reach) const {
  for (const CodeSegment& segment : segments_) {
    const uint64_t inside = offset - segment.file_offset;
    if (inside >= segment.size) continue;
    std::optional<std::string> name = NameAt(segment.address + inside, reach);
    if (reach != nullptr)
      *reach = {std::min(reach->before, inside), std::min(reach->after, segment.size - inside)};
    return name;
  }
  return std::nullopt;
}

Status SymbolTable::ForEach(const std::function<Status(const Symbol&)>& visit) const {
  std::string names;
  for (uint64_t block = 0; block < index_.size(); ++block) {
    PROFD_ASSIGN(const std::vector<SymbolEntry> entries, ReadBlock(block));
    const uint32_t first = entries.front().name;
    names.resize(entries.back().name - first);
    PROFD_TRY(Read(names_offset_ + first, names.data(), names.size()));
    for (size_t i = 0; i + 1 < entries.size(); ++i) {
      const SymbolEntry& entry = entries[i];
      const std::string_view name(&names[entry.name - first], entries[i + 1].name - entry.name - 1);
      PROFD_TRY(visit({entry.address, entry.size, name}));
    }
  }
  return {};
}

Status SymbolTable::CopyTo(Sink& sink) const {
  return ReadInPieces(bytes(), [&](std::string_view piece) { return sink.Write(piece); });
}

Status SymbolTable::Read(uint64_t offset, void* out, size_t size) const {
  if (size == 0) return {};
  const ssize_t got = TEMP_FAILURE_RETRY(pread(fd(), out, size, static_cast<off_t>(offset)));
  if (got < 0) return SystemError("cannot read the symbol table");
  if (static_cast<size_t>(got) != size) return Damaged();
  return {};
}

Status SymbolTable::ReadInPieces(uint64_t size,
                                 const std::function<Status(std::string_view)>& take) const {
  std::string piece;
  for (uint64_t offset = 0; offset < size; offset += piece.size()) {
    piece.resize(std::min(size - offset, 64 * kKiB));
    PROFD_TRY(Read(offset, piece.data(), piece.size()));
    PROFD_TRY(take(piece));
  }
  return {};
}

Result<std::vector<SymbolEntry>> SymbolTable::ReadBlock(uint64_t block) const {
  const uint64_t first = block * kSymbolsPerBlock;
  std::vector<SymbolEntry> entries(std::min<uint64_t>(header_.symbols - first, kSymbolsPerBlock) +
                                   1);
  PROFD_TRY(Read(entries_offset_ + first * sizeof(SymbolEntry), entries.data(),
                 entries.size() * sizeof(SymbolEntry)));
  const auto bad_name = [](const SymbolEntry& entry, const SymbolEntry& next) {
    return next.name <= entry.name || next.name - entry.name > kMaxSymbolName + 1;
  };
  if (entries.back().name > header_.names_bytes ||
      std::ranges::adjacent_find(entries, bad_name) != entries.end()) {
    return Damaged();
  }
  return entries;
}

}  // namespace profd
