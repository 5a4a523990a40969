#include "daemon/record/runtimes/jvm.h"

#include "daemon/record/runtimes/hotspot_walker.h"

namespace profd {
namespace {

// What is remembered of a JVM that has ended counts only if it had freed no code for this long.
constexpr Nanos kCalmAfter = 5 * kSecond;
constexpr int64_t kPagesForOneStack = 20'000;  // Of the greatest depth, with no known method.

}  // namespace

Result<std::vector<JavaStack>> Jvm::Read(Memory& memory, std::span<const JavaSample> samples,
                                         size_t most_bytes) {
  if (!layout_) {
    PROFD_ASSIGN(layout_, ReadHotSpotLayout(memory, structs_, types_));
  }
  std::vector<JavaStack> stacks = Walk(memory, samples, most_bytes);
  // What was read without pages left is full of gaps.
  if (memory.pages_left() < 0) stacks.clear();
  if (memory.pages_left() < 0 || code_.bytes() > most_bytes) code_ = {};
  stacks.resize(samples.size());
  return stacks;
}

std::vector<JavaStack> Jvm::Walk(Memory& memory, std::span<const JavaSample> samples,
                                 size_t most_bytes) {
  std::optional<uint32_t> unloads = ReadUnloads(memory);
  if (unloads) interpreter_size_ = memory.Get<uint32_t>(layout_->interpreter_size);
  // What was read while classes were being unloaded is read again.
  for (int tries = 0; tries < 3; ++tries) {
    const Nanos now = MonotonicNow();
    if (!unloads && now - std::max(quiet_since_, code_.last_freed()) < kCalmAfter) break;
    const HotSpotReading reading{memory, *layout_, now, unloads_, quiet_since_, !unloads};
    std::vector<JavaStack> stacks;
    for (const JavaSample& sample : samples) {
      if (memory.pages_left() < kPagesForOneStack || code_.bytes() > 2 * most_bytes) break;
      const JavaStack& stack =
          stacks.emplace_back(WalkJavaStack(reading, code_, interpreter_size_, sample));
      if (layout_->monitors.thread_type == 0) LearnThreads(memory, stack.thread, sample.start.sp);
    }
    if (!unloads) return stacks;
    const std::optional<uint32_t> after = ReadUnloads(memory);
    if (after == unloads) return stacks;
    unloads = after;
  }
  return {};
}

std::optional<uint32_t> Jvm::ReadUnloads(Memory& memory) {
  const std::string bytes = memory.Bytes(layout_->unloads, sizeof unloads_);
  if (bytes.empty()) return std::nullopt;
  const auto unloads = FieldAt<uint32_t>(bytes, 0);
  if (std::exchange(unloads_, unloads) != unloads) quiet_since_ = MonotonicNow();
  return unloads;
}

// Each thread has its JavaThread under a pthread key, whose slot is at one place in all of them.
void Jvm::LearnThreads(Memory& memory, uint64_t thread, uint64_t sp) {
  constexpr uint64_t kMostSlots = 512;
  MonitorLayout& monitors = layout_->monitors;
  if (thread == 0 ||
      memory.Get(thread + monitors.stack_base) - sp >= memory.Get(thread + monitors.stack_size)) {
    return;
  }
  const uint64_t pointer =
      memory.Get(memory.Get(thread + layout_->thread.os_thread) + layout_->thread.pthread);
  for (uint64_t slot = 0; slot < kMostSlots && pointer != 0; ++slot) {
    if (memory.Get(pointer + 8 * slot) != thread) continue;
    monitors.thread_slot = 8 * slot;
    monitors.thread_type = memory.Get(thread);
    return;
  }
}

}  // namespace profd
