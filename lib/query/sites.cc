#include "lib/query/sites.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/symbols/lock_functions.h"

namespace profd {
namespace {

bool IsSystemLibrary(std::string_view name) {
  return StartsWithAny(name, {"libc.so", "libc-", "libpthread", "librt", "ld-", "libstdc++",
                              "libc++.so", "libgcc_s", "[vdso]", "[unknown]"});
}

// Wrappers from the C++ library's headers are compiled into the program.
bool IsStandardWrapper(std::string_view name) {
  return StartsWithAny(name, {"std::", "__gthread_"});
}

bool IsInterpreter(std::string_view binary) {
  return StartsWithAny(binary, {"python3", "libpython3"});
}

bool IsRuntime(std::string_view binary) {
  return IsInterpreter(binary) || Contains(binary, ".cpython-") || binary == "java" ||
         StartsWithAny(binary, {"libjvm.", "libjava.", "libjli.", "libnio.", "libnet."});
}

bool IsRuntimeLibrary(std::string_view function, std::string_view binary) {
  if (binary == "[java]") return StartsWithAny(function, {"java.", "jdk.", "sun."});
  return binary == "[python]" &&
         (Contains(function, ":<frozen ") ||
          (Contains(function, "/python3.") && !Contains(function, "-packages/")));
}

std::vector<uint32_t> WaitingSites(const Profile& profile) {
  std::vector<Rank> ranks;
  for (const Profile::Function& function : profile.functions) {
    ranks.push_back(RankOf(function, profile.binaries[function.binary]));
  }
  const auto rank_at = [&](uint32_t node) { return ranks[profile.nodes[node].function]; };
  std::vector<uint32_t> sites(profile.nodes.size());
  for (uint32_t node = 1; node < sites.size(); ++node) {
    const uint32_t outer = sites[profile.nodes[node].parent];
    sites[node] = outer != 0 && rank_at(outer) > rank_at(node) ? outer : node;
  }
  return sites;
}

std::vector<uint32_t> RunningSites(const Profile& profile) {
  std::vector<uint32_t> sites(profile.nodes.size());
  // The Python function under which only the interpreter has run since, or 0.
  std::vector<uint32_t> callers(profile.nodes.size());
  for (uint32_t node = 1; node < sites.size(); ++node) {
    const Profile::Function& function = profile.functions[profile.nodes[node].function];
    const std::string& binary = profile.binaries[function.binary].name;
    sites[node] = node;
    if (binary == "[python]") callers[node] = node;
    if (!IsInterpreter(binary)) continue;
    callers[node] = callers[profile.nodes[node].parent];
    if (callers[node] != 0 && function.name.starts_with(binary + "+0x"))
      sites[node] = callers[node];
  }
  return sites;
}

}  // namespace

Rank RankOf(const Profile::Function& function, const Profile::Binary& binary) {
  if (binary.kernel) return Rank::kKernel;
  if (IsSystemLibrary(binary.name) || IsStandardWrapper(function.name)) return Rank::kSystem;
  if (IsRuntime(binary.name)) return Rank::kRuntime;
  if (IsRuntimeLibrary(function.name, binary.name)) return Rank::kRuntimeLibrary;
  return LockBitsOf(function.name) == kAnyLock ? Rank::kLock : Rank::kProgram;
}

Sites::Sites(const Profile& profile) : running_(RunningSites(profile)) {
  if (profile.events.front().in_threads()) waiting_ = WaitingSites(profile);
}

void CutAtSites(Profile& profile) {
  const Sites sites(profile);
  for (Profile::Row& row : profile.rows) {
    row.node = sites.Of(row.node, profile.tasks[row.task].waits());
  }
}

}  // namespace profd
