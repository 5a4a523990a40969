#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"
#include "lib/base/sink.h"
#include "lib/base/unique_fd.h"
#include "lib/symbols/table_format.h"

namespace profd {

// Keeps a lookup quick, whatever a process writes into its map.
inline constexpr uint64_t kMostBlocksSearched = 256;

// A table in a file, which may be damaged or hostile. Only its index is in memory, an eighth of a
// byte a symbol. The rest is read on demand rather than mapped, so that it never counts as
// resident and a failing disk cannot raise SIGBUS. Thread-safe.
class SymbolTable {
 public:
  struct Symbol {
    uint64_t address = 0;
    uint32_t size = 0;
    std::string_view name;
    Generation generation;  // If the table has them.
  };

  struct Function {
    uint64_t start = 0;
    uint64_t end = 0;
    std::string name;  // Empty if only its bounds are known.
  };

  // All the JIT code that was ever at an address.
  struct Occupants {
    struct Piece {
      uint64_t start = 0;
      uint64_t end = 0;
      Generation generation;
      uint32_t name_at = 0;
      uint32_t name_bytes = 0;
    };
    std::vector<Piece> code;
    uint64_t same_from = 0;  // The addresses around it that have just these occupants.
    uint64_t same_until = UINT64_MAX;
    uint64_t searched = 0;  // Blocks.
  };

  static Result<std::shared_ptr<const SymbolTable>> Open(UniqueFd file);

  // Reads all of it and compares the checksum.
  Status Verify() const;

  // For a table without generations. The second takes and gives offsets in the file.
  Result<std::optional<Function>> FunctionAt(uint64_t address) const;
  Result<std::optional<Function>> FunctionAtFileOffset(uint64_t offset) const;

  // For a table with generations. Fails where there are too many to search.
  Result<Occupants> OccupantsOf(uint64_t address) const;
  Result<std::string> NameOf(const Occupants::Piece& code) const;

  // In order of address.
  Status ForEach(const std::function<Status(const Symbol&)>& visit) const;

  // The stored bytes.
  Status CopyTo(Sink& sink) const;
  bool HasSameBytes(const SymbolTable& other) const;

  const TableHeader& header() const { return header_; }
  const TableDetails& details() const { return details_; }
  const std::vector<CodeSegment>& segments() const { return segments_; }
  uint64_t bytes() const { return names_offset_ + header_.names_bytes + sizeof(uint32_t); }
  int fd() const { return file_.get(); }

 private:
  Status Read(uint64_t offset, void* out, size_t size) const;
  Status ReadInPieces(uint64_t size, const std::function<Status(std::string_view)>& take) const;
  // The block's entries and the one after, with their names checked.
  Result<std::vector<SymbolEntry>> ReadBlock(uint64_t block) const;
  Result<std::vector<Generation>> ReadGenerations(uint64_t block) const;
  Result<std::string> ReadName(uint32_t at, uint32_t bytes) const;

  UniqueFd file_;
  TableHeader header_;
  TableDetails details_;
  uint32_t checksum_ = 0;
  std::vector<CodeSegment> segments_;
  std::vector<uint64_t> index_;
  uint64_t entries_offset_ = 0;
  uint64_t generations_offset_ = 0;
  uint64_t names_offset_ = 0;
};

using TablePtr = std::shared_ptr<const SymbolTable>;

// A table in a memfd, from EncodeTable's bytes.
Result<TablePtr> TableFromBytes(std::string_view bytes);

}  // namespace profd
