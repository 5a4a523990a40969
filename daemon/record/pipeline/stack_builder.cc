#include "daemon/record/pipeline/stack_builder.h"

#include "daemon/record/binaries/image.h"
#include "daemon/record/pipeline/python_weaver.h"
#include "daemon/record/runtimes/process_memory.h"

namespace profd {
namespace {

// Rules that are at hand arrive at once, so one sample may bring in those of several files.
constexpr int kMostUnwindings = 16;

bool HoldsJitCode(const Binary& binary) {
  if (binary.identity && binary.identity->origin == IdOrigin::kBuildIdNote) return false;
  return binary.file->kind == BinaryKind::kAnonymous || binary.file->path.starts_with("/memfd:");
}

// A JVM may run for long without a sample in its library. Null for other processes.
const Mapping* JvmLibraryOf(Process& process, const AddressSpace& space) {
  if (!process.jvm_at) {
    process.jvm_at = 0;
    for (const Mapping& mapping : space.ToVector()) {
      if (mapping.binary->file->path.ends_with("/libjvm.so")) process.jvm_at = mapping.start;
    }
  }
  return process.jvm_at != 0U ? space.Find(process.jvm_at.value_or(0)) : nullptr;
}

bool IsDueForALook(const Binary& binary) {
  return binary.state == Binary::State::kUnseen ||
         (!binary.identity && binary.image && binary.image->state == Image::State::kAbsent);
}

}  // namespace

StackBuilder::Stack StackBuilder::Build(const RawSample& sample, const Thread& thread,
                                        const AddressSpace& space, const KernelMaps& kernel,
                                        const SampleRuntimes& runtimes) {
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
    AddUserFrames({sample, thread, space, runtimes}, stack);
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

void StackBuilder::AddUserFrames(const Subject& subject, Stack& stack) {
  const RawSample& sample = subject.sample;
  // In the kernel, that is an exec, which still has the registers of the program before.
  const Mapping* leaf = subject.space.Find(ChainAt(sample.user_chain, 0));
  if (leaf == nullptr) {
    stack.outside_mappings = sample.in_user;
    return;
  }
  const size_t first = frames_.size();
  if (sample.registers.empty()) {
    WalkFramePointers(sample.user_chain, leaf, subject.space);
    stack.by_frame_pointer = !leaf_only_;
    LookAtFiles(subject, first, stack);
    return;
  }
  Unwind(subject, stack);
  if (LookAtFiles(subject, first, stack)) {
    frames_.resize(first);
    Unwind(subject, stack);
  }
  if (subject.runtimes.python || subject.thread.process->runtimes)
    AddPythonFrames(subject, first, stack);
}

void StackBuilder::Unwind(const Subject& subject, Stack& stack) {
  const RawSample& sample = subject.sample;
  const ProcessRuntimes* runtimes = subject.thread.process->runtimes.get();
  const JavaRequest* java = subject.runtimes.java.get();
  // Code that the JVM's reader cannot place is treated as any other JIT code.
  const bool stops =
      java != nullptr ? !java->stack.runs.empty() : runtimes != nullptr && runtimes->jvm;
  const UserState state{.registers = sample.registers,
                        .stack = sample.stack,
                        .frame_pointer_chain = sample.user_chain,
                        .stop_at_jit = stops,
                        .stack_pointers = subject.runtimes.python ? &stack_pointers_ : nullptr};
  const UnwindResult result = UnwindNative(subject, state, stack);
  stack.unwound = result.end;
  if (const uint64_t end = result.stack_base + sample.stack.size();
      result.end == StackEnd::kStackTooShort && end % Memory::kPageBytes == 0) {
    stack.absent = end;
  }
  if (!result.stopped_at) return;
  if (java == nullptr) {
    stack.java = {sample.time, *result.stopped_at, {result.stack_base, sample.stack}};
  } else {
    stack.unwound = AddJavaFrames(subject, state, stack);
  }
}

UnwindResult StackBuilder::UnwindNative(const Subject& subject, const UserState& state,
                                        Stack& stack) {
  const size_t first = frames_.size();
  UnwindResult result = unwinder_.Unwind(state, subject.space, frames_);
  for (int i = 0; result.end == StackEnd::kRulesNotReady && i < kMostUnwindings; ++i) {
    const Mapping& wanted = *result.waits_for;
    const bool unseen = wanted.binary->state == Binary::State::kUnseen;
    Request(subject, wanted);
    if (!unseen || wanted.binary->state != Binary::State::kSettled) break;
    frames_.resize(first);
    result = unwinder_.Unwind(state, subject.space, frames_);
  }
  if (result.end == StackEnd::kRulesNotReady) stack.waits_for = result.waits_for->binary;
  return result;
}

// With the native frames that called each run of them.
StackEnd StackBuilder::AddJavaFrames(const Subject& subject, UserState state, Stack& stack) {
  const JavaStack& java = subject.runtimes.java->stack;
  StackEnd end = java.end;
  for (const JavaStack::Run& run : java.runs) {
    if (frames_.size() > kMaxUserFrames) return StackEnd::kTooDeep;
    stack_pointers_.resize(frames_.size());
    for (const RuntimeFrame& frame : run.frames) frames_.push_back(frame.live());
    stack_pointers_.resize(frames_.size(), run.sp);
    if (!run.caller) return java.end;
    state.resume_from = &*run.caller;
    end = UnwindNative(subject, state, stack).end;
  }
  return end;
}

void StackBuilder::Request(const Subject& subject, const Mapping& mapping) {
  const Thread& thread = subject.thread;
  inspector_.Request(mapping, model_.HandleFor(*thread.process, thread.tid),
                     !subject.sample.registers.empty());
}

// Returns whether it has found a JVM, which changes how the stack is unwound.
bool StackBuilder::LookAtFiles(const Subject& subject, size_t first, Stack& stack) {
  bool found_jvm = false;
  bool in_jit = false;
  const Mapping* checked = nullptr;
  for (const LiveFrame& frame : std::span(frames_).subspan(first)) {
    if (frame.mapping == checked || frame.mapping == nullptr) continue;
    checked = frame.mapping;
    in_jit |= HoldsJitCode(*checked->binary);
    found_jvm |= LookAtFile(subject, *checked, stack);
  }
  Process& process = *subject.thread.process;
  if (in_jit && !found_jvm && runtimes_.Reads("java") && model_.Trusts(process)) {
    const Mapping* library = JvmLibraryOf(process, subject.space);
    found_jvm = library != nullptr && LookAtFile(subject, *library, stack);
  }
  stack.in_jit = in_jit && !found_jvm;
  return found_jvm;
}

bool StackBuilder::LookAtFile(const Subject& subject, const Mapping& mapping, Stack& stack) {
  const Binary& binary = *mapping.binary;
  if (IsDueForALook(binary)) Request(subject, mapping);
  if (binary.state != Binary::State::kSettled) stack.waits_for = mapping.binary;
  if (!binary.image) return false;
  if (binary.image->is_deferred()) {
    stack.deferred = true;
    if (inspector_.Resume(binary, subject.thread.process->user)) {
      Request(subject, mapping);
      stack.waits_for = mapping.binary;
    }
  }
  return binary.image && binary.image->runtime && runtimes_.Notice(subject.thread.process, mapping);
}

void StackBuilder::AddPythonFrames(const Subject& subject, size_t first, Stack& stack) {
  const ProcessRuntimes* runtimes = subject.thread.process->runtimes.get();
  if (runtimes == nullptr || !runtimes->python || stack.java) return;
  native_frames_.assign(frames_.begin() + static_cast<ptrdiff_t>(first), frames_.end());
  stack_pointers_.resize(frames_.size());
  const NativeStack native{native_frames_, std::span(stack_pointers_).subspan(first),
                           stack.unwound == StackEnd::kWhole, runtimes->evaluator};
  for (size_t i = 0; i < native_frames_.size() && !stack.in_evaluator; ++i) {
    stack.in_evaluator = native.InEvaluator(i);
  }
  const PythonFrames* python = subject.runtimes.python.get();
  if (python == nullptr) return;
  frames_.resize(first);
  WeavePython(native, *python, frames_);
  if (!python->whole && native.whole) stack.unwound = StackEnd::kTooDeep;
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
