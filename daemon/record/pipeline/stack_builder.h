#pragma once

#include <optional>
#include <span>
#include <vector>

#include "daemon/record/binaries/inspector.h"
#include "daemon/record/pipeline/runtime_tracker.h"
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
    std::optional<JavaSample> java;     // It ends where a JVM's reader must go on.
    uint64_t absent = 0;                // The page at which the kernel's copy of the stack stopped.
    bool in_evaluator = false;          // A frame lies in CPython's loop.
  };

  StackBuilder(Inspector& inspector, const ProcessModel& model, RuntimeTracker& runtimes)
      : inspector_(inspector), model_(model), runtimes_(runtimes) {}

  void KeepLeafOnly(bool leaf_only) { leaf_only_ = leaf_only; }

  Stack Build(const RawSample& sample, const Thread& thread, const AddressSpace& space,
              const KernelMaps& kernel, const SampleRuntimes& runtimes);

  // Ends the latest stack before this frame. If it is the leaf, only its address is kept.
  void CutAt(size_t frame, Stack& stack);

 private:
  struct Subject {
    const RawSample& sample;
    const Thread& thread;
    const AddressSpace& space;
    const SampleRuntimes& runtimes;
  };

  void AddUserFrames(const Subject& subject, Stack& stack);
  void Unwind(const Subject& subject, Stack& stack);
  UnwindResult UnwindNative(const Subject& subject, const UserState& state, Stack& stack);
  StackEnd AddJavaFrames(const Subject& subject, UserState state, Stack& stack);
  bool LookAtFiles(const Subject& subject, size_t first, Stack& stack);
  bool LookAtFile(const Subject& subject, const Mapping& mapping, Stack& stack);
  void AddPythonFrames(const Subject& subject, size_t first, Stack& stack);
  void Request(const Subject& subject, const Mapping& mapping);
  void WalkFramePointers(std::string_view chain, const Mapping* mapping, const AddressSpace& space);

  Inspector& inspector_;
  const ProcessModel& model_;
  RuntimeTracker& runtimes_;
  Unwinder unwinder_;
  std::vector<LiveFrame> frames_;
  std::vector<uint64_t> stack_pointers_;  // Of those, for a sample with Python frames.
  std::vector<LiveFrame> native_frames_;
  bool leaf_only_ = false;
};

}  // namespace profd
