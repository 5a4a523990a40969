#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "lib/recording/dictionary.h"

namespace profd {

struct FrameKey {
  uint32_t module = 0;
  uint64_t offset = 0;

  bool operator==(const FrameKey&) const = default;
};

// Stacks that wait to be interned, each leaf first and with at least one frame.
class StackBatch {
 public:
  // Where to write a new stack, which Append then keeps.
  FrameKey* RoomFor(size_t most_frames) {
    const size_t begin = starts_.back();
    if (frames_.size() < begin + most_frames) frames_.resize(begin + most_frames);
    return frames_.data() + begin;
  }
  [[gnu::always_inline]] void Append(size_t depth) { starts_.push_back(starts_.back() + depth); }
  void Clear() { starts_.resize(1); }

  size_t size() const { return starts_.size() - 1; }
  size_t frame_count() const { return starts_.back(); }
  size_t start(size_t stack) const { return starts_[stack]; }
  std::span<const FrameKey> operator[](size_t stack) const {
    return {&frames_[starts_[stack]], starts_[stack + 1] - starts_[stack]};
  }
  size_t bytes() const { return frames_.capacity() * sizeof(FrameKey); }

 private:
  std::vector<FrameKey> frames_;
  std::vector<uint32_t> starts_ = {0};
};

// Builds a segment's dictionary. Each Intern returns the index that a reader will see, and encodes
// the entry if it is new.
class DictionaryWriter {
 public:
  DictionaryWriter();
  ~DictionaryWriter();

  uint32_t InternBinary(const StoredBinary& binary);
  uint32_t InternProcess(const StoredProcess& process);  // Without its placements or its end.
  uint32_t InternCgroup(const Cgroup& cgroup);
  uint32_t InternThread(const StoredThread& thread);

  // The module for a binary that needs no placement: one of the kernel's, a runtime's function, or
  // the unknown one.
  uint32_t InternSharedModule(uint32_t binary);
  // The module for a mapping of the binary in the process.
  uint32_t InternMapping(uint32_t process, uint32_t binary, uint64_t start, uint64_t end,
                         uint64_t file_offset);

  // For details that became known later. The entry that was interned as `process` gets them, and
  // is from then on the one for a process that has them.
  void CompleteProcess(StoredProcess process, const ProcessDetails& details);

  // Gives an interned cgroup the names of its container, if that has any. The first stand.
  void NameContainer(uint32_t cgroup, const Container& container);

  // Does nothing if the process has no entry. An end can only be moved later; kNever undoes it.
  void EndProcess(const ProcessKey& key, Nanos time);

  // Frames are leaf first, and at least one. Returns the stack's number, counted from 0, which
  // the reader turns into a node.
  uint32_t InternStack(std::span<const FrameKey> frames);
  // The same for many, whose cache misses then overlap. The result lasts until the next call.
  std::span<const uint32_t> InternStacks(const StackBatch& stacks);
  // How many nodes each of those added to the tree.
  std::span<const uint32_t> new_nodes() const;

  // What has been added since the last ClearAdditions, for a block.
  std::string PackAdditions() const;
  void ClearAdditions();

  // The tables' memory, which is freed when the segment is complete.
  size_t index_bytes() const;
  // What they are about to grow by in one step.
  size_t imminent_bytes() const;

  // Takes over the large tables of a writer that is finished.
  void Inherit(DictionaryWriter& finished);

 private:
  struct Tables;
  uint32_t InternModule(uint32_t binary, uint32_t instance);

  std::unique_ptr<Tables> tables_;
};

}  // namespace profd
