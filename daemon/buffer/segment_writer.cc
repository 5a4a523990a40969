#include "buffer/segment_writer.h"

#include <algorithm>

#include "base/prefetch.h"

namespace profd {

SegmentWriter::SegmentWriter(SegmentHeader header, size_t frames_in_batch)
    : sealed_{std::make_shared<const SegmentHeader>(std::move(header)), {}},
      frames_in_batch_(frames_in_batch) {}

void SegmentWriter::Add(const Hole& hole) { AppendHole(notes_.holes, hole, kHoleJoinGap); }

void SegmentWriter::InternStacks() {
  const std::span<const uint32_t> numbers = dictionary_.InternStacks(stacks_);
  constexpr size_t kAhead = 32;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (staged_.size() + kAhead < staged_.capacity())
      Prefetch(staged_.data() + staged_.size() + kAhead);
    without_stack_[i].stack = numbers[i];
    Add(without_stack_[i]);
  }
  without_stack_.clear();
  stacks_.Clear();
}

std::shared_ptr<const Block> SegmentWriter::Preview(Nanos until) {
  InternStacks();
  std::ranges::sort(late_, {}, &Sample::time);
  const auto first_late = staged_.insert(staged_.end(), late_.begin(), late_.end());
  std::ranges::inplace_merge(staged_, first_late, {}, &Sample::time);
  late_ = {};
  const std::span<const Sample> samples(
      staged_.begin(), std::ranges::lower_bound(staged_, until, {}, &Sample::time));
  auto block = std::make_shared<Block>();
  block->begin = sealed_.end();
  block->end = until;
  block->sample_count = samples.size();
  block->dictionary = dictionary_.PackAdditions();
  block->samples = EncodeSamples(samples, block->begin, sealed_.header->events, first_new_stack_);
  notes_.text_pokes.clear();
  std::ranges::copy_if(staged_pokes_, std::back_inserter(notes_.text_pokes),
                       [until](const TextPoke& poke) { return poke.time < until; });
  block->notes = EncodeNotes(notes_, block->begin);
  return block;
}

const std::shared_ptr<const Block>& SegmentWriter::Seal(Nanos until) {
  const auto& block = sealed_.blocks.emplace_back(Preview(until));
  sealed_bytes_ += block->bytes();
  const auto rest = staged_.begin() + block->sample_count;
  for (auto sample = staged_.begin(); sample != rest; ++sample) {
    first_new_stack_ = std::max(first_new_stack_, sample->stack + 1);
  }
  staged_.erase(staged_.begin(), rest);
  std::erase_if(staged_pokes_, [until](const TextPoke& poke) { return poke.time < until; });
  dictionary_.ClearAdditions();
  notes_ = {};
  return block;
}

}  // namespace profd
