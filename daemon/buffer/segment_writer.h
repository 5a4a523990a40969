#pragma once

#include <memory>
#include <vector>

#include "buffer/dictionary_writer.h"
#include "buffer/sample_codec.h"
#include "buffer/segment.h"

namespace profd {

// Collects samples, in roughly time order, and seals them into a segment's blocks.
class SegmentWriter {
 public:
  // Stacks wait to be interned until they have `frames_in_batch` frames together.
  explicit SegmentWriter(SegmentHeader header, size_t frames_in_batch = 1);

  DictionaryWriter& dictionary() { return dictionary_; }

  // `thread` and `stack` come from dictionary(), and `time` is not before sealed().end().
  void Add(const Sample& sample) {
    (staged_.empty() || staged_.back().time <= sample.time ? staged_ : late_).push_back(sample);
  }
  // The same, for a sample whose stack is yet to be interned. The caller fills in its frames.
  std::span<FrameKey> Add(const Sample& sample, size_t depth) {
    if (stacks_.frame_count() >= frames_in_batch_) InternStacks();
    without_stack_.push_back(sample);
    return stacks_.Append(depth);
  }
  void Add(const Hole& hole);
  void Add(const Vitals& vitals) { notes_.vitals.push_back(vitals); }
  void Add(const TextPoke& poke) { staged_pokes_.push_back(poke); }

  // The block that sealing at `until` would give. Snapshots read the present through this, so
  // that they do not break the recording into small blocks.
  std::shared_ptr<const Block> Preview(Nanos until);
  const std::shared_ptr<const Block>& Seal(Nanos until);

  const Segment& sealed() const { return sealed_; }
  size_t sealed_bytes() const { return sealed_bytes_; }
  size_t staged_samples() const { return staged_.size() + late_.size() + without_stack_.size(); }
  size_t index_bytes() const {
    return dictionary_.index_bytes() + stacks_.bytes() +
           (staged_.capacity() + without_stack_.capacity()) * sizeof(Sample);
  }

 private:
  void InternStacks();

  Segment sealed_;
  size_t sealed_bytes_ = 0;
  DictionaryWriter dictionary_;
  size_t frames_in_batch_;
  StackBatch stacks_;
  std::vector<Sample> without_stack_;
  std::vector<Sample> staged_;  // In order.
  std::vector<Sample> late_;
  std::vector<TextPoke> staged_pokes_;
  Notes notes_;
  uint32_t first_new_stack_ = 0;
};

}  // namespace profd
