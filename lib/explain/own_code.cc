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

// Rust's, and Go's.
bool IsLinkedStandard(std::string_view name) {
  constexpr std::string_view kPackages[] = {
      "bufio", "bytes", "compress", "container", "context", "crypto", "database", "encoding",
      "fmt",   "hash",  "html",     "io",        "log",     "maps",   "math",     "net",
      "os",    "path",  "reflect",  "regexp",    "slices",  "sort",   "strconv",  "strings",
      "sync",  "text",  "time",     "unicode",   "vendor"};
  const size_t end = name.find_first_of("./");
  // A C compiler's copies of a function have endings such as ".part.0".
  const bool of_go = end != name.npos && std::ranges::count(kPackages, name.substr(0, end)) > 0 &&
                     !name.ends_with(".0") && !name.ends_with(".cold");
  return of_go ||
         StartsWithAny(name.substr(name.starts_with('<') ? 1 : 0),
                       {"core::", "alloc::", "std::", "hashbrown::", "parking_lot", "tokio::"});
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
  if (rank == Rank::kRuntimeLibrary || IsLinkedStandard(function.name)) return Ownership::kStandard;
  if (rank == Rank::kLock) return Ownership::kOwnLock;
  return IsInstalledLibrary(function, binary) ? Ownership::kLibrary : Ownership::kOwn;
}

}  // namespace profd::explain
