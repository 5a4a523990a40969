#include "lib/query/stack_order.h"

#include <string_view>
#include <utility>

namespace profd {

std::vector<uint32_t> RankFunctionsByName(const Profile& profile) {
  return RankBy(profile.functions.size(), [&](uint32_t index) {
    const Profile::Function& function = profile.functions[index];
    return std::pair<std::string_view, std::string_view>(function.name,
                                                         profile.binaries[function.binary].name);
  });
}

StackOrder OrderStacks(const Profile& profile, Namesakes namesakes) {
  const std::vector<uint32_t> ranks = RankBy(profile.functions.size(), [&](uint32_t function) {
    return std::pair<std::string_view, uint32_t>(profile.functions[function].name,
                                                 namesakes == Namesakes::kJoin ? 0 : function);
  });
  const auto rank_of = [&](uint32_t node) { return ranks[profile.nodes[node].function]; };

  std::vector<uint32_t> first_callee(profile.nodes.size());
  std::vector<uint32_t> next_sibling(profile.nodes.size());
  for (uint32_t node = 1; node < profile.nodes.size(); ++node) {
    next_sibling[node] = std::exchange(first_callee[profile.nodes[node].parent], node);
  }

  StackOrder order{{{}}, std::vector<uint32_t>(profile.nodes.size())};
  // Nodes whose caller has its place, the next to be placed last.
  std::vector<uint32_t> pending;
  std::vector<uint32_t> joined = {0};
  while (true) {
    const auto old_size = static_cast<ptrdiff_t>(pending.size());
    for (const uint32_t node : joined) {
      for (uint32_t callee = first_callee[node]; callee != 0; callee = next_sibling[callee]) {
        pending.push_back(callee);
      }
    }
    std::sort(pending.begin() + old_size, pending.end(),
              [&](uint32_t a, uint32_t b) { return rank_of(a) > rank_of(b); });
    if (pending.empty()) return order;

    const auto identity = [&](uint32_t node) {
      return std::pair(order.positions[profile.nodes[node].parent], rank_of(node));
    };
    const auto next = identity(pending.back());
    for (joined.clear(); !pending.empty() && identity(pending.back()) == next; pending.pop_back()) {
      joined.push_back(pending.back());
      order.positions[pending.back()] = order.nodes.size();
    }
    order.nodes.push_back({next.first, profile.nodes[joined.front()].function});
  }
}

}  // namespace profd
