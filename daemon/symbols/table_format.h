// The layout of a stored symbol table, little-endian. docs/formats.md says how tables are named.
//
//   TableHeader | CodeSegment[segments] | uint64 index[blocks] | SymbolEntry[symbols + 1]
//               | names | CRC-32 of all that
#pragma once

#include <array>
#include <cstdint>

#include "base/units.h"

namespace profd {

inline constexpr std::array<char, 8> kTableMagic = {'P', 'R', 'O', 'F', 'D', 'S', 'Y', 'M'};
inline constexpr uint32_t kTableVersion = 1;
inline constexpr uint32_t kSymbolsPerBlock = 64;  // The index holds each block's first address.
inline constexpr uint32_t kMaxCodeSegments = 64;
inline constexpr uint32_t kMaxSymbolName = 2048;
inline constexpr uint64_t kMaxTableBytes = 256 * kMiB;

// The best source that went into a table. The numbers are stored on disk.
enum class SymbolSource : uint16_t {
  kDynamic,
  kMiniDebugInfo,
  kGo,
  kSymtab,
  kDebugFile,
  kPerfMap,
  kKallsyms,
};

struct TableHeader {
  std::array<char, 8> magic = kTableMagic;
  uint32_t version = kTableVersion;
  SymbolSource source = SymbolSource::kDynamic;
  uint16_t machine = 0;  // As in an ELF header; 0 for the host's.
  uint32_t segments = 0;
  uint32_t symbols = 0;
  uint64_t names_bytes = 0;

  uint64_t blocks() const { return (uint64_t{symbols} + kSymbolsPerBlock - 1) / kSymbolsPerBlock; }
};

// An executable range. The file offset of JIT code is its address, and that of kernel code 0.
struct CodeSegment {
  uint64_t address = 0;
  uint64_t file_offset = 0;
  uint64_t size = 0;

  bool Contains(uint64_t other) const { return other - address < size; }
};

// Sorted and disjoint. Names lie in the same order, each ended by a NUL, so the next entry tells a
// name's length. The last entry exists only for that.
struct SymbolEntry {
  uint64_t address = 0;
  uint32_t size = 0;
  uint32_t name = 0;
};

static_assert(sizeof(TableHeader) == 32 && sizeof(CodeSegment) == 24 && sizeof(SymbolEntry) == 16);

}  // namespace profd
