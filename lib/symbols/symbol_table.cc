#include "lib/symbols/symbol_table.h"

#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "lib/base/file.h"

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
  TableDetails& details = table->details_;
  details.named = header.symbols;
  const uint64_t details_bytes = header.version > 1 ? sizeof details : 0;
  PROFD_TRY(table->Read(sizeof header, &details, details_bytes));
  if (header.version == 0 || header.segments > kMaxCodeSegments ||
      header.names_bytes > kMaxTableBytes || details.named > header.symbols ||
      (details.generations != 0 && details.generations != header.symbols)) {
    return Damaged();
  }

  const uint64_t segments_offset = sizeof header + details_bytes;
  const uint64_t index_offset = segments_offset + header.segments * sizeof(CodeSegment);
  table->entries_offset_ = index_offset + header.blocks() * sizeof(uint64_t);
  table->generations_offset_ =
      table->entries_offset_ + (uint64_t{header.symbols} + 1) * sizeof(SymbolEntry);
  table->names_offset_ = table->generations_offset_ + details.generations * sizeof(Generation);
  struct stat status{};
  if (fstat(table->fd(), &status) != 0) return SystemError("cannot examine the symbol table");
  if (table->bytes() > kMaxTableBytes || table->bytes() != static_cast<uint64_t>(status.st_size)) {
    return Damaged();
  }

  table->segments_.resize(header.segments);
  table->index_.resize(header.blocks());
  PROFD_TRY(table->Read(segments_offset, table->segments_.data(), index_offset - segments_offset));
  PROFD_TRY(table->Read(table->bytes() - sizeof(uint32_t), &table->checksum_, sizeof(uint32_t)));
  PROFD_TRY(table->Read(index_offset, table->index_.data(), table->entries_offset_ - index_offset));
  return TablePtr(std::move(table));
}

Status SymbolTable::Verify() const {
  uLong computed = 0;
  PROFD_TRY(ReadInPieces(bytes() - sizeof checksum_, [&](std::string_view piece) {
    computed = crc32_z(computed, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    return Status();
  }));
  if (computed != checksum_) return Damaged();
  return {};
}

Result<std::optional<SymbolTable::Function>> SymbolTable::FunctionAt(uint64_t address) const {
  const auto after = std::ranges::upper_bound(index_, address);
  if (after == index_.begin()) return std::nullopt;
  PROFD_ASSIGN(const std::vector<SymbolEntry> entries, ReadBlock(after - index_.begin() - 1));
  const auto next = std::ranges::upper_bound(entries.begin(), entries.end() - 1, address, {},
                                             &SymbolEntry::address);
  if (next == entries.begin()) return std::nullopt;
  const SymbolEntry& entry = *(next - 1);
  if (address - entry.address >= entry.size) return std::nullopt;
  PROFD_ASSIGN(std::string name, ReadName(entry.name, next->name - entry.name - 1));
  Function function{entry.address, entry.address + entry.size, std::move(name)};
  if (next->address > address) function.end = std::min(function.end, next->address);
  return function;
}

Result<std::optional<SymbolTable::Function>> SymbolTable::FunctionAtFileOffset(
    uint64_t offset) const {
  for (const CodeSegment& segment : segments_) {
    const uint64_t inside = offset - segment.file_offset;
    if (inside >= segment.size) continue;
    const uint64_t address = segment.address + inside;
    PROFD_ASSIGN(std::optional<Function> function, FunctionAt(address));
    if (!function) break;
    function->start = offset - std::min(address - function->start, inside);
    function->end = offset + std::min(function->end - address, segment.size - inside);
    return function;
  }
  return std::nullopt;
}

Result<SymbolTable::Occupants> SymbolTable::OccupantsOf(uint64_t address) const {
  Occupants found;
  const uint64_t blocks = std::ranges::upper_bound(index_, address) - index_.begin();
  if (blocks < index_.size()) found.same_until = index_[blocks];
  for (uint64_t block = blocks; block-- > 0;) {
    if (++found.searched > kMostBlocksSearched) {
      return Error{Code::kResourceExhausted, "too much JIT code has been at one address"};
    }
    PROFD_ASSIGN(const std::vector<SymbolEntry> entries, ReadBlock(block));
    PROFD_ASSIGN(const std::vector<Generation> generations, ReadGenerations(block));
    for (size_t i = generations.size(); i-- > 0;) {
      const SymbolEntry& entry = entries[i];
      const uint64_t end = entry.address + entry.size;
      if (entry.address > address) {
        found.same_until = std::min(found.same_until, entry.address);
      } else if (generations[i].reach <= address) {
        found.same_from = std::max(found.same_from, generations[i].reach);
        return found;
      } else if (end <= address) {
        found.same_from = std::max(found.same_from, end);
      } else {
        found.same_from = std::max(found.same_from, entry.address);
        found.same_until = std::min(found.same_until, end);
        found.code.push_back(
            {entry.address, end, generations[i], entry.name, entries[i + 1].name - entry.name - 1});
      }
    }
  }
  return found;
}

Result<std::string> SymbolTable::NameOf(const Occupants::Piece& code) const {
  return ReadName(code.name_at, code.name_bytes);
}

Status SymbolTable::ForEach(const std::function<Status(const Symbol&)>& visit) const {
  std::string names;
  for (uint64_t block = 0; block < index_.size(); ++block) {
    PROFD_ASSIGN(const std::vector<SymbolEntry> entries, ReadBlock(block));
    PROFD_ASSIGN(const std::vector<Generation> generations, ReadGenerations(block));
    const uint32_t first = entries.front().name;
    names.resize(entries.back().name - first);
    PROFD_TRY(Read(names_offset_ + first, names.data(), names.size()));
    for (size_t i = 0; i + 1 < entries.size(); ++i) {
      const SymbolEntry& entry = entries[i];
      const std::string_view name(&names[entry.name - first], entries[i + 1].name - entry.name - 1);
      PROFD_TRY(visit(
          {entry.address, entry.size, name, generations.empty() ? Generation() : generations[i]}));
    }
  }
  return {};
}

Status SymbolTable::CopyTo(Sink& sink) const {
  return ReadInPieces(bytes(), [&](std::string_view piece) { return sink.Write(piece); });
}

// A checksum that agrees is no proof, since anyone can make a file to fit one.
bool SymbolTable::HasSameBytes(const SymbolTable& other) const {
  if (bytes() != other.bytes() || checksum_ != other.checksum_) return false;
  uint64_t offset = 0;
  std::string theirs;
  const auto compare = [&](std::string_view piece) -> Status {
    theirs.resize(piece.size());
    PROFD_TRY(
        other.Read(std::exchange(offset, offset + piece.size()), theirs.data(), piece.size()));
    return piece == theirs ? Status() : Damaged();
  };
  return ReadInPieces(bytes(), compare).ok();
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

Result<std::vector<Generation>> SymbolTable::ReadGenerations(uint64_t block) const {
  const uint64_t first = std::min<uint64_t>(block * kSymbolsPerBlock, details_.generations);
  std::vector<Generation> generations(
      std::min<uint64_t>(details_.generations - first, kSymbolsPerBlock));
  PROFD_TRY(Read(generations_offset_ + first * sizeof(Generation), generations.data(),
                 generations.size() * sizeof(Generation)));
  return generations;
}

Result<std::string> SymbolTable::ReadName(uint32_t at, uint32_t bytes) const {
  std::string name(bytes, '\0');
  PROFD_TRY(Read(names_offset_ + at, name.data(), name.size()));
  return name;
}

Result<TablePtr> TableFromBytes(std::string_view bytes) {
  PROFD_ASSIGN(UniqueFd fd, NewMemfd("symbols"));
  PROFD_TRY(WriteAll(fd.get(), bytes));
  return SymbolTable::Open(std::move(fd));
}

}  // namespace profd
