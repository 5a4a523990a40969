#include "lib/explain/own_code.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/query/sites.h"

namespace profd::explain {
namespace {

// What a static link puts into the program's own file.
bool IsLinkedRuntime(std::string_view name) {
  constexpr std::string_view kOfLibc[] = {"memcpy", "memmove", "memset", "memcmp", "strlen",
                                          "malloc", "calloc",  "free",   "read",   "write",
                                          "fsync",  "syscall", "clone",  "clone3", "start_thread"};
  return std::ranges::count(kOfLibc, name) > 0 || name.ends_with("@plt") ||
         StartsWithAny(name, {"__", "_start", "_int_", "_IO_", "pthread_", "runtime.", "runtime/",
                              "internal/", "syscall.", "v8::", "node::", "Builtins_", "uv_"});
}

bool IsLinkedStandard(std::string_view name) {
  return StartsWithAny(name, {"core::", "alloc::", "<core::", "<alloc::", "<std::", "sync.", "os.",
                              "net.", "io.", "bufio.", "bytes.", "strings.", "time."});
}

bool IsInstalledLibrary(const Profile::Function& function, const Profile::Binary& binary) {
  if (binary.name == "[python]") return Contains(function.name, "-packages/");
  return Contains(binary.name, ".so") && StartsWithAny(binary.path, {"/usr/lib", "/lib"});
}

}  // namespace

Ownership OwnershipOf(const Profile::Function& function, const Profile::Binary& binary) {
  const Rank rank = RankOf(function, binary);
  if (rank == Rank::kKernel) return Ownership::kKernel;
  // Code that a runtime generates has labels such as "[interpreter]".
  if (rank <= Rank::kRuntime || IsLinkedRuntime(function.name) || function.name.starts_with('[')) {
    return Ownership::kSystem;
  }
  if (function.name.starts_with(binary.name + "+0x")) return Ownership::kNameless;
  if (rank != Rank::kProgram || IsLinkedStandard(function.name)) return Ownership::kStandard;
  return IsInstalledLibrary(function, binary) ? Ownership::kLibrary : Ownership::kOwn;
}

}  // namespace profd::explain
