#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "lib/recording/columns.h"
#include "lib/recording/dictionary_writer.h"
#include "lib/recording/hash_index.h"

namespace profd {

// Numbers stacks, and encodes each new one as nodes added to a tree of callers.
//
// Nearly every look-up misses the caches, and each depends on the one before it. So a batch goes
// through one step at a time, and a step fetches what the next will read for many stacks at once.
class StackInterner {
 public:
  // `columns` are a dictionary's, and outlive this.
  explicit StackInterner(std::span<ColumnWriter> columns);

  // The result lasts until the next call.
  std::span<const uint32_t> Intern(const StackBatch& stacks);
  // How many nodes each of those stacks added to the tree.
  std::span<const uint32_t> new_nodes() const { return new_nodes_; }

  size_t bytes() const;
  size_t imminent_bytes() const { return index_.nearly_full() ? index_.bytes() : 0; }
  void Inherit(StackInterner& finished);

 private:
  struct Caller {
    // Its latest callee, or at first itself. The callees of one call site mostly lie in one
    // function.
    uint64_t near_offset = 0;
    uint32_t near_module = 0;
    uint32_t callees = 0;
    uint32_t first_rank = 0;  // Under the caller that it was first seen with.
  };
  // A stack that was not there when its batch began.
  struct Newcomer {
    uint32_t stack = 0;
    uint32_t frame = 0;  // The outermost that is known to have had no node, counted from the leaf.
  };

  uint64_t Hash(uint64_t parent, const FrameKey& key) const;
  uint64_t FrameHash(const FrameKey& key) const { return Hash(seeds_[3], key); }
  void HashPaths(const StackBatch& stacks, size_t begin, size_t end);
  void LookUp(const StackBatch& stacks, size_t begin, size_t end);
  void FetchFrame(std::span<const FrameKey> frames, const uint64_t* path_hashes) const;
  void FetchCallSite(const FrameKey& key);
  void FetchCallers(const StackBatch& stacks);
  uint32_t Add(std::span<const FrameKey> frames, const uint64_t* path_hashes);
  uint32_t AddFrame(uint32_t caller, uint64_t caller_hash, const FrameKey& key, uint64_t hash);

  std::span<ColumnWriter> columns_;

  // A node is found by a hash of its whole path, so a stack that has been seen before costs one
  // look-up instead of one a frame. The hashes are keyed at random, so that nobody can aim for a
  // collision, and by chance one look-up in 10^13 meets one in the largest segment.
  std::array<uint64_t, 4> seeds_{};
  // By path: node and stack. By frame: its number and first caller. By caller and callee, for a
  // frame's other callers: the rank.
  HashIndex index_;
  std::vector<Caller> frames_ = {{}};  // Frames count from 1 here; 0 is the root's.
  uint32_t node_count_ = 1;
  uint32_t stack_count_ = 0;

  // Of the current batch.
  std::vector<uint32_t> numbers_;
  std::vector<uint32_t> new_nodes_;
  std::vector<uint64_t> path_hashes_;
  std::vector<Newcomer> newcomers_;
  std::vector<Newcomer> climbing_;
};

}  // namespace profd
