#include "daemon/record/pipeline/stack_builder.h"

#include "daemon/record/binaries/image.h"

namespace profd {
namespace {

// Rules that are at hand arrive at once, so one sample may bring in those of several files.
constexpr int kMostUnwindings = 16;

bool HoldsJitCode(const Binary& binary) {
  if (binary.identity && binary.identity->origin == IdOrigin::kBuildIdNote) return false;
  return binary.file->kind == BinaryKind::kAnonymous || binary.file->path.starts_with("/memfd:");
}

bool IsDueForALook(const Binary& binary) {
  return binary.state == Binary::State::kUnseen ||
         (!binary.identity && binary.image && binary.image->state == Image::State::kAbsent);
}

}  // namespace

StackBuilder::Stack StackBuilder::Build(const RawSample& sample, const Thread& thread,
                                        const AddressSpace& space, const KernelMaps& kernel) {
  Stack stack;
  frames_.clear();
  // A sample from before a change of the settings keeps its stack.
  const bool leaf_only =
      leaf_only_ && sample.registers.empty() && ChainLength(sample.user_chain) <= 1;
  const size_t depth = std::min(ChainLength(sample.kernel_chain), leaf_only ? 1 : SIZE_MAX);
  for (size_t i = 0; i < depth; ++i) {
    const uint64_t address = ChainAt(sample.kernel_chain, i);
    const Mapping* mapping = kernel.Find(address);
    stack.in_unclaimed_kernel |= kernel.IsUnclaimed(address, mapping);
    frames_.push_back({mapping, address});
  }
  if (!sample.user_chain.empty() && !(leaf_only && depth > 0)) {
    AddUserFrames(sample, thread, space, stack);
  }
  if (frames_.empty()) frames_.push_back({nullptr, sample.ip});
  stack.frames = frames_;
  return stack;
}

void StackBuilder::CutAt(size_t frame, Stack& stack) {
  if (frame == 0) frames_[frame++].mapping = nullptr;
  stack.frames = stack.frames.first(frame);
  if (stack.unwound) stack.unwound = StackEnd::kUnmapped;
}

void StackBuilder::AddUserFrames(const RawSample& sample, const Thread& thread,
                                 const AddressSpace& space, Stack& stack) {
  // In the kernel, that is an exec, which still has the registers of the program before.
  const Mapping* leaf = space.Find(ChainAt(sample.user_chain, 0));
  if (leaf == nullptr) {
    stack.outside_mappings = sample.in_user;
    return;
  }
  const bool unwind = !sample.registers.empty();
  const auto request = [&](const Mapping& mapping) {
    inspector_.Request(mapping, model_.HandleFor(*thread.process, thread.tid), unwind);
  };

  const size_t first = frames_.size();
  if (unwind) {
    const UserState state{.registers = sample.registers,
                          .stack = sample.stack,
                          .frame_pointer_chain = sample.user_chain};
    UnwindResult result = unwinder_.Unwind(state, space, frames_);
    for (int i = 0; result.end == StackEnd::kRulesNotReady && i < kMostUnwindings; ++i) {
      const Mapping& wanted = *result.waits_for;
      const bool unseen = wanted.binary->state == Binary::State::kUnseen;
      request(wanted);
      if (!unseen || wanted.binary->state != Binary::State::kSettled) break;
      frames_.resize(first);
      result = unwinder_.Unwind(state, space, frames_);
    }
    if (result.end == StackEnd::kRulesNotReady) stack.waits_for = result.waits_for->binary;
    stack.unwound = result.end;
  } else {
    WalkFramePointers(sample.user_chain, leaf, space);
    stack.by_frame_pointer = !leaf_only_;
  }

  const Mapping* checked = nullptr;
  for (const LiveFrame& frame : std::span(frames_).subspan(first)) {
    if (frame.mapping == checked || frame.mapping == nullptr) continue;
    checked = frame.mapping;
    const Binary& binary = *checked->binary;
    if (IsDueForALook(binary)) request(*checked);
    if (binary.state != Binary::State::kSettled) stack.waits_for = checked->binary;
    stack.in_jit |= HoldsJitCode(binary);
    if (!binary.image || !binary.image->is_deferred()) continue;
    stack.deferred = true;
    if (inspector_.Resume(binary, thread.process->user)) {
      request(*checked);
      stack.waits_for = checked->binary;
    }
  }
}

void StackBuilder::WalkFramePointers(std::string_view chain, const Mapping* mapping,
                                     const AddressSpace& space) {
  for (size_t i = 0; i < ChainLength(chain); ++i) {
    const uint64_t address = ChainAt(chain, i);
    if (address < mapping->start || address >= mapping->end) {
      mapping = space.Find(address);
    }
    // Past a bad frame pointer come a process's data, which must not be kept.
    if (mapping == nullptr) return;
    frames_.push_back({mapping, address});
  }
}

}  // namespace profd
