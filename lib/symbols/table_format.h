// The layout of a stored symbol table, little-endian. docs/formats.md says how tables are named.
//
//   TableHeader | TableDetails | CodeSegment[segments] | uint64 index[blocks]
//               | SymbolEntry[symbols + 1] | Generation[generations] | names | CRC-32 of all that
//
// Version 1 has no TableDetails, and so no generations.
#pragma once

#include <array>
#include <cstdint>

#include "lib/base/units.h"

namespace profd {

inline constexpr std::array<char, 8> kTableMagic = {'P', 'R', 'O', 'F', 'D', 'S', 'Y', 'M'};
inline constexpr uint32_t kTableVersion = 2;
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
  kLines,  // See line_table.h.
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

// How far a perf map or a jitdump has gone into a table.
struct JitSource {
  uint64_t bytes = 0;
  uint64_t hash = 0;  // Tells a file that has grown from one that was rewritten.
  Nanos settled = 0;  // The table has all the code that the runtime made before this.
  uint64_t whole =
      0;  // Not 0 if the runtime seemed to hold nothing back, so silence means no news.

  bool operator==(const JitSource&) const = default;
};

struct JitState {
  JitSource map;
  JitSource dump;
  Nanos born = 0;        // The process's, which is the same for each run of profd.
  Nanos horizon = 0;     // Generations that ended before this have been dropped.
  uint32_t late = 0;     // Not 0 if the map is written on request, and not as the code is made.
  uint32_t trimmed = 0;  // Not 0 if code that had not ended has been dropped too.

  bool operator==(const JitState&) const = default;
};

struct TableDetails {
  uint32_t named = 0;        // The other symbols only give the bounds of a function.
  uint32_t generations = 0;  // One for each symbol of JIT code, and otherwise none.
  JitState jit;
};

// When a piece of JIT code came to be at its address: not before `after`, and at the latest `by`.
struct Generation {
  enum class Kind : uint32_t {
    kLogged,  // Dated by when its line reached the map.
    kListed,  // From a map that is written on request, and so has no dates of its own.
    kExact,   // From a jitdump.
  };

  Nanos after = 0;
  Nanos by = 0;
  uint64_t reach = 0;  // The highest end of this symbol and all before it.
  uint32_t order = 0;  // Higher for what came later.
  Kind kind = Kind::kLogged;
};

// An executable range. The file offset of JIT code is its address, and that of kernel code 0.
struct CodeSegment {
  uint64_t address = 0;
  uint64_t file_offset = 0;
  uint64_t size = 0;

  bool Contains(uint64_t other) const { return other - address < size; }
};

// Sorted, and disjoint unless they have generations. Names lie in the same order, each ended by a
// NUL, so the next entry tells a name's length. The last entry exists only for that.
struct SymbolEntry {
  uint64_t address = 0;
  uint32_t size = 0;
  uint32_t name = 0;
};

static_assert(sizeof(TableHeader) == 32 && sizeof(CodeSegment) == 24 && sizeof(SymbolEntry) == 16);
static_assert(sizeof(TableDetails) == 96 && sizeof(Generation) == 32);

}  // namespace profd
