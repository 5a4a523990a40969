#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

namespace profd {

// What one user's samples have added to the recording.
struct UserUsage {
  uint64_t samples = 0;
  uint64_t frames = 0;
  double bytes = 0;    // An estimate, since a block is compressed as a whole.
  uint64_t waits = 0;  // Among the samples.
};
using UsageByUser = std::map<uint32_t, UserUsage>;

// Tells whose samples a segment's bytes are due to. Whoever brings an entry or a node of the stack
// tree first pays for it. The estimates are scaled to what the latest blocks really took.
class UsageMeter {
 public:
  // A thread is an index into the segment's dictionary, and is root's until this is called.
  void SetUser(uint32_t thread, uint32_t user) {
    if (thread >= users_.size()) users_.resize(thread + 1);
    users_[thread] = user;
  }

  void AddSample(uint32_t thread, size_t depth, size_t new_nodes, bool is_wait = false);
  void AddEntry(uint32_t user, size_t bytes);
  void AddBlock(size_t bytes);

  // Moves what was added since the last call into `usage`. Root's is left out.
  void Take(UsageByUser& usage);

 private:
  std::vector<uint32_t> users_;
  UsageByUser usage_;
  uint64_t estimated_ = 0;
  uint64_t sealed_ = 0;
  double scale_ = 1;
};

}  // namespace profd
