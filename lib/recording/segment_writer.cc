#include "lib/recording/segment_writer.h"

#include <algorithm>

#include "lib/recording/inherit_storage.h"

namespace profd {

SegmentWriter::SegmentWriter(SegmentHeader header, size_t frames_in_batch)
    : sealed_{std::make_shared<const SegmentHeader>(std::move(header)), {}},
      frames_in_batch_(frames_in_batch) {}

void SegmentWriter::Add(const Hole& hole) { AppendHole(notes_.holes, hole, kHoleJoinGap); }

void SegmentWriter::InternStacks() {
  const std::span<const uint32_t> numbers = dictionary_.InternStacks(stacks_);
  auto sample = staged_.end() - std::ssize(numbers);
  const std::span<const uint32_t> new_nodes = dictionary_.new_nodes();
  for (size_t i = 0; i < numbers.size(); ++i, ++sample) {
    sample->stack = numbers[i];
    meter_.AddSample(sample->thread, stacks_[i].size(), new_nodes[i]);
  }
  stacks_.Clear();
}

uint32_t SegmentWriter::InternStackOf(uint32_t thread, std::span<const FrameKey> frames) {
  const uint32_t stack = dictionary_.InternStack(frames);
  meter_.AddSample(thread, frames.size(), dictionary_.new_nodes().front(), /*is_wait=*/true);
  return stack;
}

void SegmentWriter::TakeUsage(UsageByUser& usage) {
  if (stacks_.size() > 0) InternStacks();
  meter_.Take(usage);
}

// Only the few samples that had to wait are out of place.
void SegmentWriter::SortStaged() {
  if (std::exchange(in_order_, true)) return;
  std::vector<Sample> late;
  auto kept = std::ranges::is_sorted_until(staged_, {}, &Sample::time);
  for (const Sample& sample : std::span(kept, staged_.end())) {
    if (sample.time < kept[-1].time) {
      late.push_back(sample);
    } else {
      *kept++ = sample;
    }
  }
  std::ranges::sort(late, {}, &Sample::time);
  std::ranges::copy(late, kept);
  std::ranges::inplace_merge(staged_, kept, {}, &Sample::time);
}

void SegmentWriter::Inherit(SegmentWriter& finished) {
  dictionary_.Inherit(finished.dictionary_);
  InheritStorage(staged_, finished.staged_, finished.most_staged_);
}

std::shared_ptr<const Block> SegmentWriter::Preview(Nanos until) {
  InternStacks();
  SortStaged();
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
  std::ranges::stable_sort(staged_execs_, {}, &ExecCount::time);
  const std::span<const ExecCount> execs(
      staged_execs_.begin(), std::ranges::lower_bound(staged_execs_, until, {}, &ExecCount::time));
  if (!execs.empty()) block->parts.push_back({PartTag::kExecs, EncodeExecs(execs, block->begin)});
  if (std::string waits = waits_.Encode(block->begin, until); !waits.empty()) {
    block->parts.push_back({PartTag::kWaits, std::move(waits)});
  }
  if (std::string vitals = workloads_.Preview(block->begin, until); !vitals.empty()) {
    block->parts.push_back({PartTag::kWorkloadVitals, std::move(vitals)});
  }
  return block;
}

const std::shared_ptr<const Block>& SegmentWriter::Seal(Nanos until) {
  const auto& block = sealed_.blocks.emplace_back(Preview(until));
  sealed_bytes_ += block->bytes();
  meter_.AddBlock(block->dictionary.size() + block->samples.size() +
                  block->Part(PartTag::kWaits).size());
  most_staged_ = std::max(most_staged_, staged_.size());
  const auto rest = staged_.begin() + block->sample_count;
  for (auto sample = staged_.begin(); sample != rest; ++sample) {
    first_new_stack_ = std::max(first_new_stack_, sample->stack + 1);
  }
  staged_.erase(staged_.begin(), rest);
  std::erase_if(staged_pokes_, [until](const TextPoke& poke) { return poke.time < until; });
  std::erase_if(staged_execs_, [until](const ExecCount& exec) { return exec.time < until; });
  workloads_.Seal(until);
  waits_.DropBefore(until);
  dictionary_.ClearAdditions();
  notes_ = {};
  return block;
}

}  // namespace profd
