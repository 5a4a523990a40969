#pragma once

#include <optional>
#include <span>
#include <vector>

#include "daemon/record/binaries/inspector.h"
#include "daemon/record/process/kernel_maps.h"
#include "daemon/record/process/model.h"
#include "daemon/record/unwind/unwinder.h"

namespace profd {

// Turns a sample's chains and registers into frames, and asks for the files that they lie in.
class StackBuilder {
 public:
  struct Stack {
    std::span<const LiveFrame> frames;  // Leaf first, at least one. Valid until the next Build.
    std::optional<StackEnd> unwound;    // Set if a user stack was unwound.
    bool by_frame_pointer = false;      // Set if one was walked instead.
    bool in_jit = false;                // A frame lies in generated user code.
    bool outside_mappings = false;      // It ran in user mode, at an address in no known mapping.
    bool in_unclaimed_kernel = false;   // A frame may lie in a module that is not known.
    bool deferred = false;  // A frame lies in a file that the CPU limit has kept from being read.
    bool reduced = false;   // It is less than the sample had, because of its user's share.
    std::shared_ptr<Binary> waits_for;  // The stack would be better once this has been read.
  };

  StackBuilder(Inspector& inspector, const ProcessModel& model)
      : inspector_(inspector), model_(model) {}

  void KeepLeafOnly(bool leaf_only) { leaf_only_ = leaf_only; }

  Stack Build(const RawSample& sample, const Thread& thread, const AddressSpace& space,
              const KernelMaps& kernel);

  // Ends the latest stack before this frame. If it is the leaf, only its address is kept.
  void CutAt(size_t frame, Stack& stack);

 private:
  void AddUserFrames(const RawSample& sample, const Thread& thread, const AddressSpace& space,
                     Stack& stack);
  void WalkFramePointers(std::string_view chain, const Mapping* mapping, const AddressSpace& space);

  Inspector& inspector_;
  const ProcessModel& model_;
  Unwinder unwinder_;
  std::vector<LiveFrame> frames_;
  bool leaf_only_ = false;
};

}  // namespace profd
