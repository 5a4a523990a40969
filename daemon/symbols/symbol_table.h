#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/sink.h"
#include "base/unique_fd.h"
#include "symbols/table_format.h"

namespace profd {

struct NameReach {
  uint64_t before = 0;
  uint64_t after = 0;
};

// A table in a file, which may be damaged or hostile. Only its index is in memory, an eighth of a
// byte a symbol. The rest is read on demand rather than mapped, so that it never counts as
// resident and a failing disk cannot raise SIGBUS. Thread-safe.
class SymbolTable {
 public:
  struct Symbol {
    uint64_t address = 0;
    uint32_t size = 0;
    std::string_view name;
  };

  static Result<std::shared_ptr<const SymbolTable>> Open(UniqueFd file);

  // Reads all of it and compares the checksum.
  Status Verify() const;

  // `reach` gets the distance from the place to where the name stops holding, either way.
  std::optional<std::string> NameAt(uint64_t address, NameReach* reach = nullptr) const;
  std::optional<std::string> NameAtFileOffset(uint64_t offset, NameReach* reach = nullptr) const;

  // In order of address.
  Status ForEach(const std::function<Status(const Symbol&)>& visit) const;

  // The stored bytes.
  Status CopyTo(Sink& sink) const;

  const TableHeader& header() const { return header_; }
  const std::vector<CodeSegment>& segments() const { return segments_; }
  uint64_t bytes() const { return names_offset_ + header_.names_bytes + sizeof(uint32_t); }
  int fd() const { return file_.get(); }

 private:
  Status Read(uint64_t offset, void* out, size_t size) const;
  Status ReadInPieces(uint64_t size, const std::function<Status(std::string_view)>& take) const;
  // The block's entries and the one after, with their names checked.
  Result<std::vector<SymbolEntry>> ReadBlock(uint64_t block) const;

  UniqueFd file_;
  TableHeader header_;
  std::vector<CodeSegment> segments_;
  std::vector<uint64_t> index_;
  uint64_t entries_offset_ = 0;
  uint64_t names_offset_ = 0;
};

using TablePtr = std::shared_ptr<const SymbolTable>;

}  // namespace profd
