#include "daemon/record/pipeline/familiar_threads.h"

namespace profd {

inline const FamiliarThreads::Range* FamiliarThreads::Entry::Find(uint64_t address) {
  uint8_t& hint = hints[(address >> 19) % kHints];
  if (ranges[hint].Holds(address)) [[likely]]
    return &ranges[hint];
  const Range* range = Search(address);
  // Bad frame pointers lead anywhere, and would displace the hints for code.
  if (range != nullptr && range->module != kUnmapped) hint = range - ranges.data();
  return range;
}

// Without branches, which would mostly be mispredicted.
[[gnu::noinline]] const FamiliarThreads::Range* FamiliarThreads::Entry::Search(
    uint64_t address) const {
  size_t found = 0;
#pragma GCC unroll 12
  for (size_t i = 1; i < kRanges; ++i) found |= i & -size_t{ranges[i].Holds(address)};
  return ranges[found].Holds(address) ? &ranges[found] : nullptr;
}

// Ranges never overlap, since all are from one state of the address space.
void FamiliarThreads::Entry::Add(const Range& range) {
  if (Search(range.start) == nullptr) ranges[ranges_learned++ % kRanges] = range;
}

inline bool FamiliarThreads::Describes(const Entry& entry, const RawSample& sample) const {
  return entry.stamp == stamp() && entry.tid == sample.tid && entry.pid == sample.pid &&
         entry.cgroup_id == sample.cgroup_id;
}

bool FamiliarThreads::Store(const RawSample& sample) {
  Entry& entry = PlaceOf(sample);
  if (!Describes(entry, sample) || sample.time < unsealed_from_) return false;
  const std::string_view kernel_chain = sample.kernel_chain;
  const std::string_view user_chain = sample.user_chain;
  FrameKey* const keys = writer_->RoomForStack(ChainLength(kernel_chain) + ChainLength(user_chain));

  size_t depth = 0;
  for (const Range kernel = entry.kernel; depth < ChainLength(kernel_chain); ++depth) {
    const uint64_t address = ChainAt(kernel_chain, depth);
    if (!kernel.Holds(address)) return false;
    keys[depth] = {kernel.module, address - kernel.bias};
  }
  for (size_t i = 0; i < ChainLength(user_chain); ++i, ++depth) {
    const uint64_t address = ChainAt(user_chain, i);
    const Range* range = entry.Find(address);
    if (range == nullptr) return false;
    if (range->module == kUnmapped) {
      if (i == 0) return false;
      break;
    }
    keys[depth] = {range->module, address - range->bias};
  }
  if (depth == 0) return false;
  writer_->Add(Sample{sample.time, sample.period, entry.thread, 0, sample.cpu, sample.event},
               depth);
  return true;
}

void FamiliarThreads::Learn(const RawSample& sample, std::span<const LiveFrame> frames,
                            const AddressSpace& space, const Mapping& kernel) {
  writer_ = &buffer_.newest();
  unsealed_from_ = writer_->sealed().end();
  if (sample.time < unsealed_from_) return;  // It went to an earlier segment.
  if (frames.front().mapping == nullptr) return;
  Entry& entry = PlaceOf(sample);
  if (!Describes(entry, sample)) {
    entry = {stamp(), sample.cgroup_id, sample.pid, sample.tid, writer_->latest_thread()};
  }

  const std::span<const FrameKey> keys = writer_->latest_stack();
  const size_t kernel_depth = ChainLength(sample.kernel_chain);
  const Mapping* previous = nullptr;
  for (size_t i = 0; i < frames.size(); ++i) {
    const Mapping* mapping = frames[i].mapping;
    if (mapping == std::exchange(previous, mapping)) continue;
    const Range range{mapping->start, mapping->end - mapping->start,
                      frames[i].address - keys[i].offset, keys[i].module};
    if (mapping == &kernel) entry.kernel = range;
    // A file without an identity may be asked about again.
    if (i >= kernel_depth && mapping->binary->identity) entry.Add(range);
  }
  const size_t user_depth = frames.size() - kernel_depth;
  if (user_depth > 0 && user_depth < ChainLength(sample.user_chain)) {
    const auto [start, end] = space.GapAround(ChainAt(sample.user_chain, user_depth));
    entry.Add({start, end - start});
  }
}

}  // namespace profd
