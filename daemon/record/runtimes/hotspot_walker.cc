// Only the innermost frame can be half made, so only its caller is in question. Each likely place
// is tried, and one stands if the walk goes on from it through return addresses that HotSpot has
// noted.
#include "daemon/record/runtimes/hotspot_walker.h"

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "daemon/record/runtimes/hotspot_prologue.h"
#include "lib/base/units.h"

namespace profd {
namespace {

// From an interpreted frame's rbp, and from the call stub's.
constexpr int64_t kSenderSp = -8;
constexpr int64_t kMethod = -24;
constexpr int64_t kBytecode = -64;
constexpr int64_t kCallWrapper = -48;

constexpr size_t kStepsToConfirm = 2;
constexpr uint64_t kMostExtraWords = 8;  // That compiled code pushes for a moment.
constexpr size_t kMostRuns = 64;

const RuntimeFunction& UnknownMethod() {
  static const RuntimeFunction unknown = NewRuntimeFunction(BinaryKind::kJava, "[unknown method]");
  return unknown;
}

struct Frame {
  uint64_t ip = 0;
  uint64_t sp = 0;
  uint64_t fp = 0;
  bool called_java = true;  // Then compiled code has a site at just this address.
  bool beyond_copy = false;
};

class Walker {
 public:
  Walker(const HotSpotReading& reading, HotSpotCode& code, uint64_t interpreter_size,
         const JavaSample& sample)
      : reading_(reading), code_(code), interpreter_size_(interpreter_size), sample_(sample) {}

  JavaStack Walk() {
    std::optional<FrameRegisters> start = sample_.start;
    while (start && stack_.runs.size() < kMostRuns) {
      run_ = {.sp = start->sp};
      outer_.reset();
      if (!WalkRun(*start)) break;
      frames_before_ += run_.frames.size();
      stack_.runs.push_back(std::move(run_));
      start = outer_;
    }
    for (const JavaStack::Run& run : stack_.runs) {
      stack_.has_unknown |=
          std::ranges::count(run.frames, UnknownMethod(), &RuntimeFrame::function) > 0;
    }
    return std::move(stack_);
  }

 private:
  using Candidates = boost::container::small_vector<Frame, 16>;

  std::optional<uint64_t> Word(uint64_t address) const { return sample_.stack.Word(address); }

  bool InInterpreter(uint64_t ip) const {
    return ip - reading_.layout.interpreter < interpreter_size_;
  }

  // The caller whose stack pointer is `sp`, with rbp either as given or saved in the usual place.
  Frame CallerAt(uint64_t sp, std::optional<uint64_t> fp = std::nullopt) const {
    const std::optional<uint64_t> ip = Word(sp - 8);
    const bool beyond = !ip && sp - 8 - sample_.stack.base() < kMiB;
    return {ip.value_or(0), sp, fp ? *fp : Word(sp - 16).value_or(0), true, beyond};
  }

  // Returns whether there is anything to keep.
  bool WalkRun(const FrameRegisters& start) {
    leaf_is_known_ = false;
    const Candidates candidates =
        InInterpreter(start.ip) ? LeaveInterpreter(start) : LeaveBlob(start);
    const size_t leaf_frames = run_.frames.size();
    for (const Frame& caller : candidates) {
      confirmed_ = 0;
      stack_.end = Follow(caller);
      const bool likeliest = &caller == candidates.data();
      if (run_.caller || confirmed_ >= (likeliest ? 1 : kStepsToConfirm) ||
          (likeliest && stack_.end == StackEnd::kStackTooShort && leaf_frames > 0)) {
        // The frame does not fit code that is new to profd, so other code may have been there.
        if (!likeliest && !leaf_is_known_ && leaf_frames > 0) {
          run_.frames.erase(run_.frames.begin() + 1,
                            run_.frames.begin() + static_cast<ptrdiff_t>(leaf_frames));
          run_.frames[0] = {UnknownMethod()};
        }
        return true;
      }
      run_.frames.resize(leaf_frames);
    }
    stack_.end = StackEnd::kNoRules;
    return leaf_frames > 0 && leaf_is_known_;
  }

  // While a method is entered or left, rbp is not yet or no longer its own.
  Candidates LeaveInterpreter(const FrameRegisters& at) {
    const Frame own{at.ip, at.sp, at.fp};
    if (!at.interrupted) return {own};
    const JavaMethod* method =
        code_.methods().Find(reading_, Word(at.fp + kMethod).value_or(0), sample_.time, false);
    if (method != nullptr && at.r13 - method->code <= method->code_size) return {own};
    const uint64_t top = Word(at.sp).value_or(0);
    Candidates candidates;
    if (IsOnStack(at.r13, at.sp)) {
      // On entry r13 has the caller's stack pointer, and the return address moves about.
      if (at.fp >= at.sp && at.fp < at.r13) {
        candidates.push_back({Word(at.fp + 8).value_or(0), at.r13, Word(at.fp).value_or(0)});
      }
      for (const uint64_t ip : {top, at.rax, Word(at.sp + 8).value_or(0)}) {
        candidates.push_back({ip, at.r13, at.fp});
      }
    } else if (IsOnStack(at.rbx, at.sp)) {
      // On return rbx has it.
      for (const uint64_t ip : {at.r13, top}) candidates.push_back({ip, at.rbx, at.fp});
    }
    candidates.push_back(own);
    return candidates;
  }

  static bool IsOnStack(uint64_t address, uint64_t sp) { return address + 8 - sp < 64 * kKiB; }

  Candidates LeaveBlob(const FrameRegisters& at) {
    if (at.ip == reading_.layout.call_stub_return) return {{at.ip, at.sp, at.fp}};
    CodeBlob* blob = code_.Find(reading_, at.ip);
    if (blob == nullptr) return {};
    if (blob->method == 0) return LeaveStub(*blob, at);
    const FramePart part =
        at.interrupted ? FramePartAt(reading_.memory, *blob, at.ip) : FramePart::kWhole;
    leaf_is_known_ = blob->known_since < sample_.time;
    if (blob->MayPostdate(sample_.time, at.ip, !at.interrupted)) {
      run_.frames.push_back({UnknownMethod()});
    } else if (part != FramePart::kWhole) {
      AddCompiled(*blob, 0);
    } else if (at.interrupted) {
      AddNear(*blob, at.ip + 1);
    } else {
      AddNear(*blob, OriginalPc(*blob, {at.ip, at.sp}));
    }
    const uint64_t whole = at.sp + blob->frame_bytes;
    const Frame by_part[] = {CallerAt(at.sp + 8, at.fp), CallerAt(at.sp + 16),
                             CallerAt(whole, at.fp), CallerAt(whole)};
    Candidates candidates = {by_part[static_cast<size_t>(part)], by_part[3]};
    for (uint64_t extra = 1; extra <= kMostExtraWords; ++extra) {
      candidates.push_back(CallerAt(whole + 8 * extra));
    }
    if (at.interrupted) candidates.insert(candidates.end(), by_part, by_part + 2);
    return candidates;
  }

  // A stub gets no frame, so that its time counts for the method that needed it.
  Candidates LeaveStub(const CodeBlob& blob, const FrameRegisters& at) {
    Candidates candidates;
    if (blob.frame_bytes > 0 && at.ip >= blob.frame_complete) {
      candidates.push_back(CallerAt(at.sp + blob.frame_bytes));
    }
    if (at.interrupted) {
      candidates.push_back(CallerAt(at.sp + 8, at.fp));
      if (Word(at.sp) == at.fp) candidates.push_back(CallerAt(at.sp + 16));
      // An adapter that leads to the interpreter.
      if (IsOnStack(at.r13, at.sp)) candidates.push_back({at.rax, at.r13, at.fp});
    }
    if (at.fp >= at.sp) candidates.push_back(CallerAt(at.fp + 16));
    for (Frame& caller : candidates) caller.called_java = false;
    return candidates;
  }

  StackEnd Follow(Frame frame) {
    while (frames_before_ + run_.frames.size() < kMaxUserFrames) {
      if (frame.beyond_copy) return StackEnd::kStackTooShort;
      if (frame.ip == reading_.layout.call_stub_return) return LeaveJava(frame);
      const std::optional<Frame> caller =
          InInterpreter(frame.ip) ? StepInterpreted(frame) : StepCompiled(frame);
      if (!caller || caller->sp <= frame.sp) return StackEnd::kNoRules;
      frame = *caller;
    }
    return StackEnd::kTooDeep;
  }

  std::optional<Frame> StepInterpreted(const Frame& frame) {
    if (frame.fp < frame.sp || frame.fp % 8 != 0) return std::nullopt;
    Frame caller = CallerAt(frame.fp + 16);
    const std::optional<uint64_t> address = Word(frame.fp + kMethod);
    if (!address) return caller.beyond_copy ? std::optional(caller) : std::nullopt;
    if (!caller.beyond_copy) caller.sp = Word(frame.fp + kSenderSp).value_or(0);

    HotSpotMethods& methods = code_.methods();
    const JavaMethod* method = methods.Find(reading_, *address, sample_.time, false);
    uint64_t bytecode = Word(frame.fp + kBytecode).value_or(0);
    const auto is_in_method = [&](uint64_t at) { return at - method->code <= method->code_size; };
    // The innermost frame's is in a register.
    const bool innermost = frame.sp == sample_.start.sp && frame.fp == sample_.start.fp;
    if (method != nullptr && innermost && is_in_method(sample_.start.r13))
      bytecode = sample_.start.r13;
    if (method != nullptr && bytecode != 0 && !is_in_method(bytecode)) {
      method = methods.Find(reading_, *address, sample_.time, true);
      if (method != nullptr && !is_in_method(bytecode)) method = nullptr;
    }
    confirmed_ += method != nullptr;
    run_.frames.push_back(method != nullptr ? method->FrameAt(bytecode - method->code)
                                            : RuntimeFrame{UnknownMethod()});
    return caller;
  }

  std::optional<Frame> StepCompiled(const Frame& frame) {
    CodeBlob* blob = code_.Find(reading_, frame.ip);
    if (blob == nullptr) return std::nullopt;
    if (blob->method == 0) {
      // One stub may call another, and those that compiled code calls for the JVM may call Java.
      if (blob->frame_bytes == 0 && (frame.called_java || frame.fp < frame.sp)) return std::nullopt;
      Frame caller = CallerAt(blob->frame_bytes > 0 ? frame.sp + blob->frame_bytes : frame.fp + 16);
      caller.called_java = false;
      return caller;
    }
    const uint64_t ip = OriginalPc(*blob, frame);
    const bool exact = blob->HasSiteAt(ip);
    if (!exact && frame.called_java && !blob->sites.empty()) return std::nullopt;
    confirmed_ += exact;
    if (blob->MayPostdate(sample_.time, ip, true)) {
      run_.frames.push_back({UnknownMethod()});
    } else {
      AddNear(*blob, ip);
    }
    return CallerAt(frame.sp + blob->frame_bytes);
  }

  // A frame that awaits deoptimization returns to a handler.
  uint64_t OriginalPc(const CodeBlob& blob, const Frame& frame) const {
    if (std::ranges::count(blob.deopt_handlers, frame.ip) == 0) return frame.ip;
    return Word(frame.sp + blob.original_pc).value_or(0);
  }

  // Between two sites, the later is the nearer to the truth. But the quick compiler also inlines on
  // paths that never ran, so of its code only what both sites share is kept.
  void AddNear(CodeBlob& blob, uint64_t ip) {
    const auto site = blob.SiteFrom(ip);
    if (site == blob.sites.end()) return AddCompiled(blob, 0);
    const size_t first = run_.frames.size();
    AddCompiled(blob, site->scope);
    if (blob.optimized || blob.code + site->offset == ip) return;
    const auto before = code_.FramesOf(
        reading_, blob, site == blob.sites.begin() ? 0 : site[-1].scope, sample_.time);
    const std::span<const RuntimeFrame> added = std::span(run_.frames).subspan(first);
    const auto shared_end =
        std::ranges::mismatch(added.rbegin(), added.rend(), before.rbegin(), before.rend(), {},
                              &RuntimeFrame::function, &RuntimeFrame::function)
            .in1;
    const ptrdiff_t shared = std::max<ptrdiff_t>(shared_end - added.rbegin(), 1);
    run_.frames.erase(run_.frames.begin() + static_cast<ptrdiff_t>(first),
                      run_.frames.end() - shared);
  }

  void AddCompiled(CodeBlob& blob, int32_t scope) {
    std::span<const RuntimeFrame> frames = code_.FramesOf(reading_, blob, scope, sample_.time);
    // Once the JVM is gone, a site that no sample has met before still has its outermost method.
    if (frames.empty() && reading_.gone && !blob.frames.empty()) {
      return run_.frames.push_back({blob.frames.begin()->second.back().function});
    }
    run_.frames.insert(run_.frames.end(), frames.begin(), frames.end());
    if (frames.empty()) run_.frames.push_back({UnknownMethod()});
  }

  // The call stub's frame leads to native code, and to the last Java frame before that.
  StackEnd LeaveJava(const Frame& frame) {
    if (frame.fp < frame.sp) return StackEnd::kNoRules;
    const Frame native = CallerAt(frame.fp + 16);
    if (native.beyond_copy) return StackEnd::kStackTooShort;
    const uint64_t wrapper = Word(frame.fp + kCallWrapper).value_or(0);
    if (!IsOnStack(wrapper, native.sp)) return StackEnd::kNoRules;
    run_.caller = {native.ip, native.sp, native.fp};
    stack_.thread = Word(wrapper).value_or(0);

    const auto& fields = reading_.layout.call_wrapper;
    const auto saved = [&](uint32_t field) {
      return Word(wrapper + fields.anchor + field).value_or(0);
    };
    if (const uint64_t sp = saved(fields.sp); sp > wrapper) {
      outer_ = {saved(fields.pc) != 0 ? saved(fields.pc) : Word(sp - 8).value_or(0), sp,
                saved(fields.fp)};
    }
    return StackEnd::kWhole;
  }

  const HotSpotReading& reading_;
  HotSpotCode& code_;
  const uint64_t interpreter_size_;
  const JavaSample& sample_;
  JavaStack stack_;
  size_t frames_before_ = 0;

  JavaStack::Run run_;
  std::optional<FrameRegisters> outer_;  // Where the next run begins.
  size_t confirmed_ = 0;
  bool leaf_is_known_ = false;  // Its code was there before the sample, so it stands alone too.
};

}  // namespace

JavaStack WalkJavaStack(const HotSpotReading& reading, HotSpotCode& code, uint64_t interpreter_size,
                        const JavaSample& sample) {
  return Walker(reading, code, interpreter_size, sample).Walk();
}

}  // namespace profd
