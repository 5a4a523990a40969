// A profile's stacks in the order in which flame graphs show them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <vector>

#include "lib/query/profile.h"

namespace profd {

enum class Namesakes : uint8_t { kKeepApart, kJoin };

struct StackOrder {
  // Depth first, with callees sorted by name, so that a subtree is a range. Node 0 is the root.
  std::vector<Profile::Node> nodes;
  // Where each of the profile's nodes went.
  std::vector<uint32_t> positions;
};

// With kJoin, stacks that read the same become one, although their binaries or addresses differ.
StackOrder OrderStacks(const Profile& profile, Namesakes namesakes);

// Each function's place by its name and its binary's, so that it is the same in two builds.
std::vector<uint32_t> RankFunctionsByName(const Profile& profile);

// Each item's place when sorted by `key`. Items with equal keys have the same.
template <typename Key>
std::vector<uint32_t> RankBy(size_t count, Key&& key) {
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, [&](uint32_t a, uint32_t b) { return key(a) < key(b); });
  std::vector<uint32_t> ranks(count);
  for (size_t i = 1; i < count; ++i) {
    ranks[order[i]] = ranks[order[i - 1]] + (key(order[i - 1]) < key(order[i]) ? 1 : 0);
  }
  return ranks;
}

}  // namespace profd
