// What is mapped at a code address.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace profd {

// The numbers are stored on disk.
enum class BinaryKind : uint8_t {
  kUnknown,       // A user address in no known mapping.
  kFile,          // Also a memfd, which may hold an ELF file or JIT code.
  kAnonymous,     // JIT code.
  kVdso,          // For 64-bit and 32-bit processes alike.
  kKernel,        // Also any kernel address that nothing below claims.
  kKernelModule,  // `path` is "[name]".
  kKernelSymbol,  // A BPF program or a trampoline; `path` is its function's name.
  kPython,        // One function, whose name is `path`. A frame's offset is its line, or 0.
  kJava,          // The same.
};

// Its name was read from the runtime, and is in the recording itself.
constexpr bool IsRuntimeFunction(BinaryKind kind) {
  return kind == BinaryKind::kPython || kind == BinaryKind::kJava;
}

// The Python "function" in which a thread waits for the global interpreter lock.
inline constexpr std::string_view kGilFrame = "[GIL]";

constexpr bool InKernel(BinaryKind kind) {
  return kind == BinaryKind::kKernel || kind == BinaryKind::kKernelModule ||
         kind == BinaryKind::kKernelSymbol;
}

// A runtime maps its jitdump only so that profilers find it.
inline bool IsJitDump(std::string_view path) {
  return path.ends_with(".dump") && path.substr(path.rfind('/') + 1).starts_with("jit-");
}

// A file as the kernel's records and /proc describe it. `path` is relative to the root of the
// process that mapped it, and has no " (deleted)" suffix.
struct FileName {
  BinaryKind kind = BinaryKind::kUnknown;
  std::string path;
  uint32_t major = 0;
  uint32_t minor = 0;
  uint64_t inode = 0;
  uint64_t generation = 0;  // 0 where unknown.
  std::string source;       // The source file of a runtime's function.

  bool operator==(const FileName&) const = default;
};

// The numbers are stored on disk.
enum class IdOrigin : uint8_t {
  kNone,         // Not read. In format version 1, also what is now kNotElf.
  kBuildIdNote,  // The file's GNU build ID.
  kContentHash,  // The file has none, so 20 bytes derived from its content stand in.
  kFileChanged,  // No ID: the mapped file was gone, and whatever is at its path is another.
  kNotElf,       // No ID, and no names to be had.
};

// The first half is of the code, and so is the same for a file and its stripped copy. The second is
// of the layout and of all that names come from.
inline constexpr size_t kDigestBytes = 16;

// A build ID survives tools that move code or rename it, and anyone can copy one. So it takes all
// of these to tell whose names a file has.
struct Identity {
  IdOrigin origin = IdOrigin::kNone;
  std::string build_id;  // Raw bytes.
  std::string digest;    // Empty for the kernel's kinds, and in format version 1.
  uint32_t owner = 0;    // The file's.

  bool operator==(const Identity&) const = default;
};

}  // namespace profd
