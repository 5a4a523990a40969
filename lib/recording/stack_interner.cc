#include "lib/recording/stack_interner.h"

#include <algorithm>
#include <random>

#include "lib/base/hash.h"
#include "lib/base/prefetch.h"
#include "lib/recording/dictionary_format.h"
#include "lib/recording/inherit_storage.h"

namespace profd {
namespace {

using namespace dictionary_format;

constexpr uint32_t kNoStack = UINT32_MAX;
// Few enough that what is fetched for them stays in the nearest caches.
constexpr size_t kStacksAtOnce = 64;

// Not symmetric, unlike a plain exclusive or.
uint64_t PairHash(uint64_t caller, uint64_t callee) { return caller * 3 + callee; }

}  // namespace

StackInterner::StackInterner(std::span<ColumnWriter> columns) : columns_(columns) {
  std::random_device random;
  for (uint64_t& seed : seeds_) seed = uint64_t{random()} << 32 | random() | 1;
}

uint64_t StackInterner::Hash(uint64_t parent, const FrameKey& key) const {
  // Only the outer product waits for the parent's.
  return MixBits(parent ^ MixBits(key.offset ^ seeds_[0], seeds_[1] + (uint64_t{key.module} << 1)),
                 seeds_[2]);
}

std::span<const uint32_t> StackInterner::Intern(const StackBatch& stacks) {
  numbers_.resize(stacks.size());
  new_nodes_.assign(stacks.size(), 0);
  path_hashes_.resize(std::max(path_hashes_.size(), stacks.frame_count()));
  const auto end_of = [&](size_t begin) { return std::min(begin + kStacksAtOnce, stacks.size()); };
  HashPaths(stacks, 0, end_of(0));
  for (size_t begin = 0, end = 0; begin < stacks.size(); begin = end) {
    end = end_of(begin);
    LookUp(stacks, begin, end);
    HashPaths(stacks, end, end_of(end));  // Here, to give the fetches of both steps time.
    FetchCallers(stacks);
    for (const Newcomer& newcomer : newcomers_) {
      const uint32_t nodes_before = node_count_;
      numbers_[newcomer.stack] =
          Add(stacks[newcomer.stack], &path_hashes_[stacks.start(newcomer.stack)]);
      new_nodes_[newcomer.stack] = node_count_ - nodes_before;
    }
  }
  return numbers_;
}

void StackInterner::HashPaths(const StackBatch& stacks, size_t begin, size_t end) {
  for (size_t stack = begin; stack < end; ++stack) {
    const std::span<const FrameKey> frames = stacks[stack];
    uint64_t* hashes = &path_hashes_[stacks.start(stack)];
    uint64_t hash = seeds_[0];
    for (size_t i = frames.size(); i-- > 0;) hashes[i] = hash = Hash(hash, frames[i]);
    index_.Prefetch(hash);
  }
}

void StackInterner::LookUp(const StackBatch& stacks, size_t begin, size_t end) {
  newcomers_.clear();
  for (uint32_t stack = begin; stack < end; ++stack) {
    const HashIndex::Entry* known = index_.Find(path_hashes_[stacks.start(stack)]);
    numbers_[stack] = known != nullptr ? known->second : kNoStack;
    if (numbers_[stack] != kNoStack) continue;
    newcomers_.push_back({stack, 0});
    FetchFrame(stacks[stack], &path_hashes_[stacks.start(stack)]);
  }
}

// What it takes to add a node for the first of the frames, and to look for its caller's.
void StackInterner::FetchFrame(std::span<const FrameKey> frames,
                               const uint64_t* path_hashes) const {
  const uint64_t hash = FrameHash(frames[0]);
  index_.Prefetch(hash);
  if (frames.size() == 1) return;
  const uint64_t caller_hash = FrameHash(frames[1]);
  index_.Prefetch(path_hashes[1]);
  index_.Prefetch(caller_hash);
  index_.Prefetch(PairHash(caller_hash, hash));
}

inline void StackInterner::FetchCallSite(const FrameKey& key) {
  if (const HashIndex::Entry* frame = index_.Find(FrameHash(key))) Prefetch(&frames_[frame->first]);
}

// Climbs from each newcomer's leaf to its first known caller, all of them a level at a time.
void StackInterner::FetchCallers(const StackBatch& stacks) {
  for (climbing_ = newcomers_; !climbing_.empty();) {
    size_t kept = 0;
    for (Newcomer climber : climbing_) {
      const std::span<const FrameKey> frames = stacks[climber.stack];
      if (climber.frame == 0) FetchCallSite(frames[0]);
      if (++climber.frame == frames.size()) continue;
      FetchCallSite(frames[climber.frame]);
      const uint64_t* path_hashes = &path_hashes_[stacks.start(climber.stack) + climber.frame];
      if (index_.Find(*path_hashes) != nullptr) continue;
      FetchFrame(frames.subspan(climber.frame), path_hashes);
      climbing_[kept++] = climber;
    }
    climbing_.resize(kept);
  }
}

uint32_t StackInterner::Add(std::span<const FrameKey> frames, const uint64_t* path_hashes) {
  size_t missing = 0;
  HashIndex::Entry* known = nullptr;
  while (missing < frames.size() && (known = index_.Find(path_hashes[missing])) == nullptr) {
    ++missing;
  }
  // An earlier one of the batch may have been the same.
  if (missing == 0 && known->second != kNoStack) return known->second;

  columns_[kStackParent].Put(known != nullptr ? known->first : 0);
  columns_[kStackLength].Put(missing);
  // The root's is not 0, or a pair with it would hash like the callee alone.
  uint64_t caller_hash = known != nullptr ? FrameHash(frames[missing]) : seeds_[0];
  uint32_t caller = known != nullptr ? index_.Find(caller_hash)->first : 0;
  while (missing-- > 0) {
    const uint64_t hash = FrameHash(frames[missing]);
    caller = AddFrame(caller, std::exchange(caller_hash, hash), frames[missing], hash);
    known = &index_.Add(path_hashes[missing], node_count_++, kNoStack);
  }
  return known->second = stack_count_++;
}

// Encodes a new node's frame, and returns the frame's number.
uint32_t StackInterner::AddFrame(uint32_t caller, uint64_t caller_hash, const FrameKey& key,
                                 uint64_t hash) {
  const Caller site = frames_[caller];
  const HashIndex::Entry* indexed = index_.Find(hash);
  const uint32_t frame = indexed != nullptr ? indexed->first : frames_.size();
  if (indexed == nullptr) {
    const bool same_module = key.module == site.near_module;
    columns_[kCallee].Put(kNewFrame);
    columns_[kFrameModule].Put(same_module ? 0 : key.module + 1);
    columns_[kFrameOffset].PutSigned(
        static_cast<int64_t>(key.offset - (same_module ? site.near_offset : 0)));
    index_.Add(hash, frame, caller);
    frames_.push_back({key.offset, key.module, 0, site.callees});
  } else if (indexed->second == caller) {
    columns_[kCallee].Put(kFirstRank + frames_[frame].first_rank);
    return frame;
  } else if (const HashIndex::Entry* ranked = index_.Find(PairHash(caller_hash, hash))) {
    columns_[kCallee].Put(kFirstRank + ranked->first);
    return frame;
  } else {
    columns_[kCallee].Put(kFrameSeenElsewhere);
    columns_[kKnownFrame].Put(frame - 1);
    index_.Add(PairHash(caller_hash, hash), site.callees, 0);
  }
  frames_[caller] = {key.offset, key.module, site.callees + 1, site.first_rank};
  return frame;
}

void StackInterner::Inherit(StackInterner& finished) {
  index_.Inherit(finished.index_);
  InheritStorage(frames_, finished.frames_, finished.frames_.size());
}

size_t StackInterner::bytes() const {
  return index_.bytes() + frames_.capacity() * sizeof(Caller) +
         path_hashes_.capacity() * sizeof(uint64_t);
}

}  // namespace profd
