#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

namespace profd {

// Counts the holders of something limited, and refuses past the limit. Thread-safe.
class Quota {
 public:
  struct GiveBack {
    void operator()(Quota* quota) const { --quota->used_; }
  };
  using Ticket = std::unique_ptr<Quota, GiveBack>;

  // Null if `limit` tickets are out.
  Ticket Take(uint32_t limit) {
    for (uint32_t used = used_; used < limit;) {
      if (used_.compare_exchange_weak(used, used + 1)) return Ticket(this);
    }
    return nullptr;
  }

  uint32_t used() const { return used_; }

 private:
  std::atomic<uint32_t> used_ = 0;
};

}  // namespace profd
