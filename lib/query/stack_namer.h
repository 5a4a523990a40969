#pragma once

#include <algorithm>
#include <map>
#include <unordered_map>

#include "lib/base/text.h"
#include "lib/query/accumulator.h"
#include "lib/query/jit_tally.h"
#include "lib/symbols/symbolizer.h"

namespace profd {

inline constexpr uint32_t kUnresolved = UINT32_MAX;

// A function or a stack in the accumulator. One with JIT code is right only for a time.
struct Named {
  uint32_t index = kUnresolved;
  JitFlaws flaws;
  Nanos from = 0;
  Nanos until = kNever;
};

// Translates one segment's stacks into the accumulator's, each node once.
class StackNamer {
 public:
  StackNamer(const Dictionary& dictionary, Symbolizer& symbolizer, Accumulator& accumulator,
             bool addresses)
      : dictionary_(dictionary),
        symbolizer_(symbolizer),
        accumulator_(accumulator),
        addresses_(addresses),
        binaries_(dictionary.binaries.size(), kUnresolved),
        extents_(dictionary.binaries.size()),
        functions_{std::vector<uint32_t>(2 * dictionary.frames.size(), kUnresolved)},
        nodes_{std::vector<uint32_t>(2 * dictionary.nodes.size(), kUnresolved)},
        has_jit_(dictionary.nodes.size()) {
    for (const StoredBinary& binary : dictionary.binaries) {
      is_jit_.push_back(NameDependsOnProcess(binary));
    }
    for (uint32_t node = 1; node < dictionary.nodes.size(); ++node) {
      has_jit_[node] = has_jit_[dictionary.nodes[node].parent] || is_jit_[BinaryOf(node)];
    }
  }

  Named NodeOf(uint32_t stack, uint32_t process, Nanos time) {
    for (Memo* memo : {&functions_, &nodes_}) {
      if (memo->by_process.size() > kMostJitAnswers) memo->by_process.clear();
    }
    Named named{0};
    for (Level level{stack, false}; level.node != 0; level = CallerOf(level.node)) {
      const Named known = nodes_.Get(NodeSlot(level, process), time);
      if (known.index != kUnresolved) {
        named = known;
        break;
      }
      path_.push_back(level);
    }
    for (; !path_.empty(); path_.pop_back()) {
      const Named function = FunctionOf(path_.back(), process, time);
      named = {accumulator_.InternNode(named.index, function.index), named.flaws |= function.flaws,
               std::max(named.from, function.from), std::min(named.until, function.until)};
      nodes_.Set(NodeSlot(path_.back(), process), named);
    }
    return named;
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

  // A function has many frames, and is looked up for the first only.
  struct Extent {
    uint64_t begin;
    uint32_t function;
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
    std::unordered_map<uint64_t, Named> by_process;

    Named Get(Slot slot, Nanos time) const {
      if (!slot.jit) return {shared[slot.shared_key()]};
      const auto found = by_process.find(slot.own_key());
      const bool holds =
          found != by_process.end() && found->second.from <= time && time < found->second.until;
      return holds ? found->second : Named();
    }

    Named Set(Slot slot, Named named) {
      if (slot.jit) return by_process[slot.own_key()] = named;
      return {shared[slot.shared_key()] = named.index};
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

  uint32_t InternBinaryOf(const Frame& frame, const StoredProcess& process) {
    const StoredBinary& stored = dictionary_.binaries[frame.binary];
    Profile::Binary binary{Printable(BinaryLabel(stored)), Printable(stored.file.path),
                           ToHex(stored.identity.build_id), InKernel(stored.file.kind)};
    const Placement* placement = process.FindPlacement(frame.module);
    if (placement != nullptr && HasFileOffsets(stored.file.kind)) {
      binary.start = placement->start;
      binary.file_offset = placement->file_offset;
    }
    return accumulator_.InternBinary(std::move(binary));
  }

  Named FunctionOf(Level level, uint32_t process, Nanos time) {
    const uint32_t index = dictionary_.nodes[level.node].frame;
    const Frame& frame = dictionary_.frames[index];
    const Slot slot{index, level.return_address, is_jit_[frame.binary], process};
    if (const Named known = functions_.Get(slot, time); known.index != kUnresolved) return known;

    if (binaries_[frame.binary] == kUnresolved) {
      binaries_[frame.binary] = InternBinaryOf(frame, dictionary_.processes[process]);
    }
    const uint64_t address = frame.offset - (level.return_address && frame.offset > 0 ? 1 : 0);
    std::map<uint64_t, Extent>& extents = extents_[frame.binary];
    const auto known = extents.upper_bound(address);
    if (known != extents.end() && known->second.begin <= address) {
      return functions_.Set(slot, {known->second.function});
    }

    const FrameName name = symbolizer_.Name(dictionary_, frame, dictionary_.processes[process],
                                            level.return_address, time);
    const uint32_t function = accumulator_.InternFunction(
        {Printable(name.text), binaries_[frame.binary], addresses_ ? address : 0});
    if (!addresses_ && name.same_from < name.same_until) {
      extents[name.same_until] = {name.same_from, function};
    }
    return functions_.Set(slot, {function, JitFlaws::Of(name.verdict), name.from, name.until});
  }

  const Dictionary& dictionary_;
  Symbolizer& symbolizer_;
  Accumulator& accumulator_;
  bool addresses_;
  std::vector<uint32_t> binaries_;
  std::vector<std::map<uint64_t, Extent>> extents_;  // By binary and end.
  Memo functions_;
  Memo nodes_;
  std::vector<bool> is_jit_;   // By binary.
  std::vector<bool> has_jit_;  // By node, with its callers.
  std::vector<Level> path_;
};

}  // namespace profd
