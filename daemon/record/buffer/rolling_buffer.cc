#include "daemon/record/buffer/rolling_buffer.h"

#include <algorithm>

namespace profd {
namespace {

// Longer segments share more of a dictionary; shorter ones let eviction track the limits closely.
constexpr int kSegmentsPerMaxAge = 8;
constexpr int kSegmentsPerMemory = 6;  // With their indexes, which mostly outweigh them.
constexpr Nanos kLongestSegment = 2 * kMinute;
constexpr uint64_t kLargestSegment = 16 * kMiB;
// What a killed daemon can lose, and what a snapshot of the present must encode.
constexpr Nanos kLongestBlock = 4 * kSecond;
constexpr size_t kMostSamplesPerBlock = 32768;
// A segment stays open for the names of a container that began just before its end.
constexpr Nanos kPatienceForNames = kSecond;
// A batch counts toward its segment's size, and must not crowd out a small one.
constexpr uint64_t kMostFramesInBatch = 8000;
constexpr uint64_t kMemoryPerFrameInBatch = 4 * kKiB;

}  // namespace

RollingBuffer::RollingBuffer(const BufferConfig& config, BlockHook on_block)
    : config_(config), on_block_(std::move(on_block)) {}

void RollingBuffer::StartSegment(SegmentHeader header) {
  if (!open_.empty()) {
    header.begin = std::max({header.begin, this->header().begin + 1, published_, last_pass_ + 1});
  }
  const size_t batch = std::min(config_.memory / kMemoryPerFrameInBatch, kMostFramesInBatch);
  open_.push_back(std::make_unique<LiveEncoder>(std::move(header), batch));

  LiveEncoder& encoder = *open_.back();
  encoder.writer().waits().Set(wait_sampling_);
  std::vector<const LiveWait*> carried;
  for (const auto& [tid, wait] : waits_) carried.push_back(wait.get());
  std::ranges::sort(carried, {}, &LiveWait::tid);  // Neighbours are alike, and so compress.
  const uint64_t empty_bytes = encoder.index_bytes();
  for (const LiveWait* wait : carried) encoder.Add(*wait);
  carried_bytes_ = encoder.index_bytes() - empty_bytes;
}

uint64_t RollingBuffer::SegmentLimit() const {
  return std::min(config_.memory / kSegmentsPerMemory, kLargestSegment);
}

Nanos RollingBuffer::EndOf(size_t open_index) const {
  return open_index + 1 < open_.size() ? open_[open_index + 1]->writer().sealed().header->begin
                                       : kNever;
}

LiveEncoder* RollingBuffer::EncoderFor(Nanos time) {
  for (auto encoder = open_.rbegin(); encoder != open_.rend(); ++encoder) {
    if (time >= (*encoder)->writer().sealed().end()) return encoder->get();
  }
  return nullptr;
}

bool RollingBuffer::Add(const LiveSample& sample) {
  LiveEncoder* encoder = EncoderFor(sample.time);
  if (encoder != nullptr) encoder->Add(sample);
  return encoder != nullptr;
}

void RollingBuffer::Add(const LiveExecs& execs) {
  if (open_.empty()) return;
  // Those that are too late are counted a little after their time, rather than not at all.
  LiveEncoder* encoder = EncoderFor(execs.time);
  (encoder != nullptr ? encoder : open_.front().get())->Add(execs);
}

void RollingBuffer::Add(const LiveWorkloads& workloads) {
  LiveEncoder* encoder = EncoderFor(workloads.time);
  (encoder != nullptr ? encoder : open_.front().get())->Add(workloads);
}

void RollingBuffer::CompleteDetails(Nanos now) {
  for (const auto& encoder : open_) encoder->CompleteDetails(now);
}

void RollingBuffer::NameContainers(const AskForContainer& ask) {
  for (const auto& encoder : open_) encoder->NameContainers(ask);
}

void RollingBuffer::Add(const TextPoke& poke) {
  if (LiveEncoder* encoder = EncoderFor(poke.time)) encoder->writer().Add(poke);
}

void RollingBuffer::Add(const Hole& hole) {
  // Each open segment gets its part. The count goes with the last part, so that it adds up.
  for (size_t i = 0; i < open_.size(); ++i) {
    Hole part = hole;
    if (i > 0) part.begin = std::max(hole.begin, EndOf(i - 1));
    const bool instant = hole.begin == hole.end;
    if (hole.begin >= EndOf(i)) continue;
    if (instant || hole.end <= EndOf(i)) return open_[i]->writer().Add(part);
    part.end = EndOf(i);
    if (!CountIsLevel(hole.cause)) part.count = 0;
    open_[i]->writer().Add(part);
  }
}

void RollingBuffer::Add(const Vitals& vitals) { newest().Add(vitals); }

void RollingBuffer::Add(const WaitSampling& sampling) {
  wait_sampling_ = sampling;
  newest().waits().Add(sampling);
}

void RollingBuffer::AddPass(Nanos time) {
  last_pass_ = time;
  if (LiveEncoder* encoder = EncoderFor(time)) encoder->writer().waits().AddPass(time);
}

void RollingBuffer::BeginWait(std::shared_ptr<const LiveWait> wait) {
  if (wait->begin >= wait->end) return;
  for (size_t i = 0; i < open_.size(); ++i) {
    SegmentWriter& writer = open_[i]->writer();
    if (wait->begin >= EndOf(i) || wait->end <= writer.sealed().end()) continue;
    open_[i]->Add(*wait);
    if (wait->end != kNever) writer.waits().Add({wait->end, wait->tid});
  }
  if (wait->end == kNever) waits_[wait->tid] = std::move(wait);
}

void RollingBuffer::EndWait(const LiveWait& wait) {
  waits_.erase(wait.tid);
  for (const auto& encoder : open_) encoder->writer().waits().Add({wait.end, wait.tid});
}

void RollingBuffer::EndProcess(const Process& process) {
  for (const auto& encoder : open_) {
    encoder->writer().dictionary().EndProcess(process.key, process.ended);
  }
}

UsageByUser RollingBuffer::TakeUsage() {
  UsageByUser usage;
  for (const auto& encoder : open_) encoder->writer().TakeUsage(usage);
  return usage;
}

void RollingBuffer::Advance(Nanos settled, Nanos now) {
  if (open_.front()->expects_names() && now - kPatienceForNames < EndOf(0)) {
    settled = std::min(settled, EndOf(0) - 1);
  }
  while (EndOf(0) <= settled) SealOldest(EndOf(0), true);

  const Nanos segment_span = std::min(config_.max_age / kSegmentsPerMaxAge, kLongestSegment);
  const SegmentWriter& oldest = open_.front()->writer();
  const Nanos unsealed = settled - oldest.sealed().end();
  if (unsealed >= kLongestBlock || (oldest.staged_samples() >= kMostSamplesPerBlock &&
                                    unsealed >= now - settled && unsealed > 0)) {
    SealOldest(settled, false);
  }

  // A table that doubled just before its segment's end would be paid for and never used.
  const uint64_t size = newest().sealed_bytes() + open_.back()->index_bytes() +
                        newest().dictionary().imminent_bytes();
  // While samples wait, no segment can close, and each further one would add indexes of its own.
  // The waits that a segment starts with must not fill it, even if their tables double, or the next
  // would follow at once.
  const bool full = open_.size() == 1 && size >= SegmentLimit() + 2 * carried_bytes_;
  if (full || now - header().begin >= segment_span) {
    SegmentHeader next = header();
    next.begin = now;
    StartSegment(std::move(next));
  }
  Evict(now);
}

void RollingBuffer::SealOldest(Nanos until, bool last) {
  SegmentWriter& writer = open_.front()->writer();
  const auto& block = writer.Seal(until);
  if (on_block_) on_block_(writer.sealed().header, block, last);
  // What has been published must stay visible, or a reader could miss what it has just flushed.
  Show(writer, last ? until : std::min(published_, EndOf(0)));
  if (!last) return;
  // Tables that leave too little room for samples would end the next segment early.
  if (open_.size() > 1 &&
      open_.front()->index_bytes() + writer.sealed_bytes() / 2 < SegmentLimit()) {
    open_[1]->writer().Inherit(writer);
  }
  open_.pop_front();
}

void RollingBuffer::Publish(Nanos until) {
  published_ = std::max(published_, until);
  for (size_t i = 0; i < open_.size(); ++i)
    Show(open_[i]->writer(), std::min(published_, EndOf(i)));
}

void RollingBuffer::Close(Nanos until) {
  until = std::max({until, published_, header().begin + 1});
  while (!open_.empty()) SealOldest(std::min(until, EndOf(0)), true);
}

void RollingBuffer::Show(SegmentWriter& writer, Nanos until) {
  Held held{writer.sealed()};
  if (until > held.segment.end()) held.segment.blocks.push_back(writer.Preview(until));
  if (held.segment.blocks.empty()) return;
  for (const auto& block : held.segment.blocks) {
    held.bytes += block->bytes();
    held.samples += block->sample_count;
  }
  held.bytes += sizeof(SegmentHeader);

  const std::lock_guard lock(mutex_);
  auto place =
      std::ranges::lower_bound(held_, held.segment.header->begin, {},
                               [](const Held& other) { return other.segment.header->begin; });
  if (place == held_.end() || place->segment.header != held.segment.header) {
    place = held_.emplace(place);
  }
  held_bytes_ += held.bytes - place->bytes;
  std::swap(*place, held);
}

void RollingBuffer::Evict(Nanos now) {
  uint64_t index_bytes = 0;
  for (const auto& encoder : open_) index_bytes += encoder->index_bytes();
  const Nanos open_begin = open_.front()->writer().sealed().header->begin;
  while (!held_.empty() && held_.front().segment.header->begin < open_begin &&
         (held_.front().segment.end() <= now - config_.max_age ||
          held_bytes_ + index_bytes > config_.memory)) {
    const Held evicted = held_.front();  // Frees the blocks outside the lock.
    const std::lock_guard lock(mutex_);
    held_bytes_ -= evicted.bytes;
    held_.pop_front();
  }
}

BufferUsage RollingBuffer::usage() const {
  BufferUsage usage{.bytes = held_bytes_, .segments = held_.size()};
  for (const auto& encoder : open_) usage.index_bytes += encoder->index_bytes();
  for (const Held& held : held_) usage.samples += held.samples;
  if (!held_.empty()) {
    usage.oldest = held_.front().segment.header->begin;
    usage.newest = held_.back().segment.end();
  }
  return usage;
}

std::vector<BootSpan> RollingBuffer::Boots() const {
  const std::lock_guard lock(mutex_);
  if (held_.empty()) return {};
  const SegmentHeader& first = *held_.front().segment.header;
  const Segment& last = held_.back().segment;
  return {{first.host.boot_id, first.begin, last.end(), first.begin + first.wall_offset,
           last.end() + last.header->wall_offset}};
}

std::vector<SegmentRef> RollingBuffer::Find(const std::string& boot_id, Nanos begin,
                                            Nanos end) const {
  return Overlapping(boot_id, begin, end, false);
}

std::vector<SegmentRef> RollingBuffer::FindByWallTime(const std::string& boot_id, Nanos wall_begin,
                                                      Nanos wall_end) const {
  return Overlapping(boot_id, wall_begin, wall_end, true);
}

std::vector<SegmentRef> RollingBuffer::Overlapping(const std::string& boot_id, Nanos begin,
                                                   Nanos end, bool wall) const {
  std::vector<SegmentRef> refs;
  const std::lock_guard lock(mutex_);
  for (const Held& held : held_) {
    const SegmentHeader& header = *held.segment.header;
    const Nanos offset = wall ? header.wall_offset : 0;
    if (header.begin + offset < end && held.segment.end() + offset > begin &&
        header.host.boot_id == boot_id) {
      refs.push_back(PinSegment(held.segment));
    }
  }
  return refs;
}

}  // namespace profd
