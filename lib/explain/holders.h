// Follows waits to the threads that they wait for.
#pragma once

#include "lib/explain/comparison.h"

namespace profd::explain {

// A holder, and what it mostly did while others waited for it.
struct Link {
  const Actor* actor = nullptr;
  size_t holders = 1;               // How many threads took turns.
  const Activity* doing = nullptr;  // Null if that was not recorded.
  Nanos moment = 0;                 // One at which it held them up.
};

// The holder, its holder and so on. Empty unless a fair part of the waits has one.
std::vector<Link> FollowHolders(const Comparison& comparison, const Selector& waits);

struct Deadlock {
  std::vector<const Activity*> cycle;  // Each waits for the next. Empty if there is none.
  Nanos moment = 0;
};

// One that any of the waits leads to.
Deadlock FindDeadlock(const Comparison& comparison, const Selector& waits);

}  // namespace profd::explain
