#include "lib/query/wait_sites.h"

#include <algorithm>

#include "lib/symbols/lock_functions.h"

namespace profd {
namespace {

enum class Rank : uint8_t { kKernel, kSystem, kProgram, kLock };

bool IsSystemLibrary(std::string_view name) {
  constexpr std::string_view kStarts[] = {"libc.so", "libc-",     "libpthread", "librt",
                                          "ld-",     "libstdc++", "libc++.so",  "libgcc_s",
                                          "[vdso]",  "[unknown]"};
  return std::ranges::any_of(kStarts,
                             [&](std::string_view start) { return name.starts_with(start); });
}

// Wrappers from the C++ library's headers are compiled into the program.
bool IsStandardWrapper(std::string_view name) {
  return name.starts_with("std::") || name.starts_with("__gthread_");
}

Rank RankOf(const Profile::Function& function, const Profile::Binary& binary) {
  if (binary.kernel) return Rank::kKernel;
  if (IsSystemLibrary(binary.name) || IsStandardWrapper(function.name)) return Rank::kSystem;
  return LockBitsOf(function.name) == kAnyLock ? Rank::kLock : Rank::kProgram;
}

}  // namespace

std::vector<uint32_t> WaitSites(const Profile& profile) {
  if (!profile.events.front().in_threads()) return {};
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

void CutWaitsAtSites(Profile& profile) {
  const std::vector<uint32_t> sites = WaitSites(profile);
  for (Profile::Row& row : profile.rows) {
    if (profile.tasks[row.task].waits()) row.node = sites[row.node];
  }
}

}  // namespace profd
