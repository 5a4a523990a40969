#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "daemon/record/binaries/content.h"
#include "lib/base/clock.h"

namespace profd {

// Holds rule tables within a budget, dropping the least recently used, and decides when a missing
// one may be fetched again. Recording thread only.
class TableCache {
 public:
  explicit TableCache(uint64_t budget) : budget_(budget) {}

  void Install(const std::shared_ptr<Content>& content, RuleTable table, Nanos now);

  // Makes the rules unavailable for `pause`, and for longer each time that this happens.
  void Postpone(const std::shared_ptr<Content>& content, Nanos pause, Nanos now);

  // The same for a user who is over the CPU limit. That is no fault of the file, and another user
  // may need it next, so the pause is short and stays so.
  void Defer(const std::shared_ptr<Content>& content, Nanos now);

  // Call it about once a second.
  void Tick(Nanos now);

  uint64_t bytes() const { return bytes_; }

 private:
  void NoteUse(Nanos now);
  void DropIdle(Nanos now);
  void Evict(const std::shared_ptr<Content>& content, Nanos now);

  uint64_t budget_;
  uint64_t bytes_ = 0;
  std::vector<std::shared_ptr<Content>> resident_;
  std::multimap<Nanos, std::weak_ptr<Content>> postponed_;  // By when they are due.
};

}  // namespace profd
