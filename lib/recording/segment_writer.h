#pragma once

#include <memory>
#include <vector>

#include "lib/recording/dictionary_writer.h"
#include "lib/recording/sample_codec.h"
#include "lib/recording/segment.h"
#include "lib/recording/usage_meter.h"
#include "lib/recording/wait_codec.h"
#include "lib/recording/workload_codec.h"

namespace profd {

// Collects samples, in roughly time order, and seals them into a segment's blocks.
class SegmentWriter {
 public:
  // Stacks wait to be interned until they have `frames_in_batch` frames together.
  explicit SegmentWriter(SegmentHeader header, size_t frames_in_batch = 1);

  DictionaryWriter& dictionary() { return dictionary_; }
  UsageMeter& meter() { return meter_; }
  // As UsageMeter::Take, for every sample so far.
  void TakeUsage(UsageByUser& usage);

  // `thread` and `stack` come from dictionary(), and `time` is not before sealed().end().
  void Add(const Sample& sample) {
    if (stacks_.size() > 0) InternStacks();
    Stage(sample);
  }
  // The same, for a sample whose stack is yet to be interned, and has just been written to
  // RoomForStack.
  [[gnu::always_inline]] void Add(const Sample& sample, size_t depth) {
    stacks_.Append(depth);
    Stage(sample);
  }
  FrameKey* RoomForStack(size_t most_frames) {
    if (stacks_.frame_count() >= frames_in_batch_ || stacks_.size() >= kMostInBatch) InternStacks();
    return stacks_.RoomFor(most_frames);
  }

  void Add(const Hole& hole);
  void Add(const Vitals& vitals) { notes_.vitals.push_back(vitals); }
  void Add(const TextPoke& poke) { staged_pokes_.push_back(poke); }
  // `parent` comes from dictionary(), and `time` is not before sealed().end().
  void Add(ExecCount exec) { staged_execs_.push_back(std::move(exec)); }
  // The same, for its cgroups and threads. Readings come in time order.
  void Add(WorkloadVitals vitals) { workloads_.Add(std::move(vitals)); }

  WaitWriter& waits() { return waits_; }
  // For a wait, which is charged as a sample is. Returns the stack's number.
  uint32_t InternStackOf(uint32_t thread, std::span<const FrameKey> frames);

  // The block that sealing at `until` would give. Snapshots read the present through this, so
  // that they do not break the recording into small blocks.
  std::shared_ptr<const Block> Preview(Nanos until);
  const std::shared_ptr<const Block>& Seal(Nanos until);

  // Takes over the large tables of a writer that is finished, and so spares their page faults.
  void Inherit(SegmentWriter& finished);

  const Segment& sealed() const { return sealed_; }
  size_t sealed_bytes() const { return sealed_bytes_; }
  size_t staged_samples() const { return staged_.size(); }
  size_t index_bytes() const {
    return dictionary_.index_bytes() + stacks_.bytes() + staged_.capacity() * sizeof(Sample) +
           waits_.bytes();
  }

 private:
  // More would gain nothing, and leave the nearest caches before they were read.
  static constexpr size_t kMostInBatch = 384;

  // Field by field, since a wide copy of fields that were just written stalls the processor.
  [[gnu::always_inline]] void Stage(const Sample& sample) {
    in_order_ &= staged_.empty() || staged_.back().time <= sample.time;
    Sample& staged = staged_.emplace_back();
    staged.time = sample.time;
    staged.period = sample.period;
    staged.thread = sample.thread;
    staged.stack = sample.stack;
    staged.cpu = sample.cpu;
    staged.event = sample.event;
  }
  void InternStacks();
  void SortStaged();

  Segment sealed_;
  size_t sealed_bytes_ = 0;
  DictionaryWriter dictionary_;
  UsageMeter meter_;
  size_t frames_in_batch_;
  std::vector<Sample> staged_;
  size_t most_staged_ = 0;
  bool in_order_ = true;
  StackBatch stacks_;  // Of the last of `staged_`.
  std::vector<TextPoke> staged_pokes_;
  std::vector<ExecCount> staged_execs_;
  WorkloadEncoder workloads_;
  WaitWriter waits_;
  Notes notes_;
  uint32_t first_new_stack_ = 0;
};

}  // namespace profd
