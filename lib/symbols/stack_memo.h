// Works something out for a segment's stacks from their frames, for each node and frame once.
#pragma once

#include <algorithm>
#include <unordered_map>
#include <vector>

#include <utility>
#include "lib/symbols/symbolizer.h"

namespace profd {

inline constexpr uint32_t kUnresolved = UINT32_MAX;

// An Answer starts with a uint32_t `index`, which is kUnresolved by default and 0 for the empty
// stack. With JIT code it holds for one process and the times [from, until). Without, only its
// `index` is kept.
template <typename Answer>
class StackMemo {
 public:
  explicit StackMemo(const Dictionary& dictionary)
      : dictionary_(dictionary),
        frames_{std::vector<uint32_t>(2 * dictionary.frames.size(), kUnresolved)},
        nodes_{std::vector<uint32_t>(2 * dictionary.nodes.size(), kUnresolved)},
        has_jit_(dictionary.nodes.size()) {
    for (const StoredBinary& binary : dictionary.binaries) {
      is_jit_.push_back(NameDependsOnProcess(binary));
    }
    for (uint32_t node = 1; node < dictionary.nodes.size(); ++node) {
      has_jit_[node] = has_jit_[dictionary.nodes[node].parent] || is_jit_[BinaryOf(node)];
    }
  }

  // `of_frame(frame, return_address)` gives a frame's answer, and `join(callers', frame's)` that
  // of the stack that ends in it.
  template <typename OfFrame, typename Join>
  Answer Of(uint32_t stack, uint32_t process, Nanos time, OfFrame&& of_frame, Join&& join) {
    for (Memo* memo : {&frames_, &nodes_}) {
      if (memo->by_process.size() > kMostJitAnswers) memo->by_process.clear();
    }
    Answer answer{0};
    for (Level level{stack, false}; level.node != 0; level = CallerOf(level.node)) {
      const Answer known = nodes_.Get(NodeSlot(level, process), time);
      if (known.index != kUnresolved) {
        answer = known;
        break;
      }
      path_.push_back(level);
    }
    for (; !path_.empty(); path_.pop_back()) {
      const Level level = path_.back();
      const uint32_t index = dictionary_.nodes[level.node].frame;
      const Frame& frame = dictionary_.frames[index];
      const Slot slot{index, level.return_address, is_jit_[frame.binary], process};
      Answer own = frames_.Get(slot, time);
      if (own.index == kUnresolved) own = frames_.Set(slot, of_frame(frame, level.return_address));

      const Answer callers = std::exchange(answer, join(answer, own));
      answer.from = std::max(callers.from, own.from);
      answer.until = std::min(callers.until, own.until);
      nodes_.Set(NodeSlot(level, process), answer);
    }
    return answer;
  }

 private:
  // Processes that share their JIT stacks cost a segment little, and a memo an entry for each
  // frame.
  static constexpr size_t kMostJitAnswers = 500'000;

  // One address may lie in one function as a sampled address, and in another as a return address.
  struct Level {
    uint32_t node;
    bool return_address;
  };

  struct Slot {
    uint32_t index;
    bool return_address;
    bool jit;
    uint32_t process;

    uint32_t shared_key() const { return 2 * index + (return_address ? 1 : 0); }
    uint64_t own_key() const { return uint64_t{process} << 32 | shared_key(); }
  };

  // Answers that hold for all processes, and those for JIT code, which hold for one.
  struct Memo {
    std::vector<uint32_t> shared;
    std::unordered_map<uint64_t, Answer> by_process;

    Answer Get(Slot slot, Nanos time) const {
      if (!slot.jit) return {shared[slot.shared_key()]};
      const auto found = by_process.find(slot.own_key());
      const bool holds =
          found != by_process.end() && found->second.from <= time && time < found->second.until;
      return holds ? found->second : Answer();
    }

    Answer Set(Slot slot, Answer answer) {
      if (slot.jit) return by_process[slot.own_key()] = answer;
      return {shared[slot.shared_key()] = answer.index};
    }
  };

  uint32_t BinaryOf(uint32_t node) const {
    return dictionary_.frames[dictionary_.nodes[node].frame].binary;
  }

  Level CallerOf(uint32_t node) const {
    const auto in_kernel = [&](uint32_t at) {
      return InKernel(dictionary_.binaries[BinaryOf(at)].file.kind);
    };
    const uint32_t parent = dictionary_.nodes[node].parent;
    return {parent, parent == 0 || in_kernel(parent) || !in_kernel(node)};
  }

  Slot NodeSlot(Level level, uint32_t process) const {
    return {level.node, level.return_address, has_jit_[level.node], process};
  }

  const Dictionary& dictionary_;
  Memo frames_;
  Memo nodes_;
  std::vector<bool> is_jit_;   // By binary.
  std::vector<bool> has_jit_;  // By node, with its callers.
  std::vector<Level> path_;
};

}  // namespace profd
