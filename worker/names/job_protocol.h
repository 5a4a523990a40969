// How the store and the symbol jobs talk.
//
// A job's first descriptor is a sparse memfd of kMaxTableBytes, in which it leaves the table. So a
// large table never passes through the daemon's heap. The reply is the table's size as a varint,
// 0 for no table, and then a note.
#pragma once

#include <string_view>

namespace profd {

// Files: the binary, then candidates for its debug file. Argument: as a varint, the fewest names
// that are worth a table. Note: the name in its .gnu_debuglink.
inline constexpr std::string_view kElfSymbolsJob = "elf-symbols";

// Files: a stripped file's table, then that of a file with the same code and more names.
inline constexpr std::string_view kBorrowJob = "borrow";

// Files: the perf map and the jitdump, each if it has marks, then the process's earlier table if it
// has one. Argument: a JitUpdate.
inline constexpr std::string_view kJitJob = "jit";

// Files: any that may be the binary or its debug files. Argument: a LineJob. Note: WantedFiles.
inline constexpr std::string_view kLinesJob = "lines";

// Files: kallsyms.
inline constexpr std::string_view kKallsymsJob = "kallsyms";

}  // namespace profd
