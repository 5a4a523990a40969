#include "lib/output/perf_build_ids.h"

#include <algorithm>

#include "lib/symbols/table_key.h"

namespace profd {
namespace {

constexpr size_t kMostBuildIds = 100'000;
constexpr size_t kMostCompared = 16;

}  // namespace

std::string PerfBuildIds::Of(const StoredBinary& binary) {
  const Identity& identity = binary.identity;
  if (!HasFileOffsets(binary.file.kind) || identity.build_id.empty()) return identity.build_id;
  const std::string key = BinaryKey(identity);
  auto known = keeps_own_.find(key);
  if (known == keeps_own_.end() && keeps_own_.size() < kMostBuildIds) {
    known = keeps_own_.emplace(key, KeepsOwn(identity, key)).first;
  }
  return known != keeps_own_.end() && known->second ? identity.build_id : DeriveBuildId(key);
}

// Files outside the window count too, since the cache outlives it. Only root's files can take the
// ID from one of root's.
bool PerfBuildIds::KeepsOwn(const Identity& identity, const std::string& key) {
  const std::string id = identity.build_id.substr(0, kPerfBuildIdBytes);
  size_t rivals = 0;
  for (const std::string& other : symbolizer_.KeysStartingWith(BinaryKeyPrefix(id))) {
    const Identity rival = ParseBinaryKey(other).value_or(Identity());
    // Format version 1 cannot tell whether it is the same file.
    if (other == key || rival.digest.empty() || identity.digest.empty() ||
        rival.build_id.substr(0, kPerfBuildIdBytes) != id ||
        (identity.owner == 0 && rival.owner != 0)) {
      continue;
    }
    if (++rivals > kMostCompared || !HaveSameNames(key, other)) return false;
  }
  const auto [holder, first] = holders_.try_emplace(id, key);
  return first || HaveSameNames(key, holder->second);
}

bool PerfBuildIds::HaveSameNames(const std::string& key, const std::string& other) {
  const TablePtr a = symbolizer_.Find(key).table;
  const TablePtr b = symbolizer_.Find(other).table;
  return a && b && a->HasSameBytes(*b);
}

std::string KeyOfPerfBuildId(Symbolizer& symbolizer, const std::string& build_id) {
  const std::vector<std::string> keys = symbolizer.KeysStartingWith("elf-");
  std::vector<Identity> owners;
  for (const std::string& key : keys) {
    Identity identity = ParseBinaryKey(key).value_or(Identity());
    if (identity.build_id == build_id) owners.push_back(std::move(identity));
  }
  if (!owners.empty()) {
    return BinaryKey(std::ranges::min(owners, {}, [](const Identity& identity) {
      return std::pair(identity.digest.empty(), identity.owner);
    }));
  }
  const auto derived = std::ranges::find(keys, build_id, DeriveBuildId);
  return derived != keys.end() ? *derived : BinaryKey({.build_id = build_id});
}

}  // namespace profd
