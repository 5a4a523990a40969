#include "lib/recording/wait_codec.h"

#include <algorithm>

#include "lib/base/compress.h"
#include "lib/recording/columns.h"

namespace profd {
namespace {

enum WaitColumn : uint8_t {
  kCounts,
  kEnded,
  kWaiter,
  kWaitStack,
  kKind,
  kHolder,
  kAge,
  kWaitColumns
};

// Several times what the recorder can write. They bound what a hostile segment costs its reader.
constexpr size_t kMostPasses = size_t{1} << 18;
constexpr size_t kMostSpans = size_t{1} << 23;
constexpr size_t kMostLastingSpans = size_t{1} << 28;  // Each counts for every block that it is in.
constexpr size_t kLongestExplanation = 1024;
constexpr uint64_t kOldestAge = uint64_t{1} << 40;  // In milliseconds.

constexpr int kReasonBits = 5;
constexpr bool WaitKind::* kFlags[] = {&WaitKind::awaits_work, &WaitKind::resting,
                                       &WaitKind::holder_is_process, &WaitKind::holder_is_guess};

uint64_t CodeOf(const WaitKind& kind) {
  uint64_t code = static_cast<uint8_t>(kind.reason);
  for (size_t i = 0; i < std::size(kFlags); ++i)
    code |= uint64_t{kind.*kFlags[i]} << (kReasonBits + i);
  return code;
}

// A later profd may add reasons and flags.
WaitKind KindOf(uint64_t code) {
  const uint64_t reason = code % (1U << kReasonBits);
  WaitKind kind;
  if (reason > 0 && reason < std::size(kWaitReasonNames)) {
    kind.reason = static_cast<WaitReason>(reason);
  }
  for (size_t i = 0; i < std::size(kFlags); ++i)
    kind.*kFlags[i] = (code >> (kReasonBits + i) & 1) != 0;
  return kind;
}

// A thread mostly comes back to where it last waited, so that is stored as a 0.
using LatestWaits = boost::unordered_flat_map<uint32_t, Wait>;

bool IsRepeat(const Wait& wait, const Wait& before) {
  return wait.stack == before.stack && wait.kind == before.kind;
}

class PassEncoder {
 public:
  // The changes are in order of time. Only each thread's last one counts.
  void Add(Nanos time, std::span<const WaitChange> changes) {
    boost::unordered_flat_map<int32_t, const WaitChange*> last;
    for (const WaitChange& change : changes) last[change.tid] = &change;
    std::vector<int32_t> ended;
    std::vector<const Wait*> begun;
    for (const auto& [tid, change] : last) {
      change->wait ? begun.push_back(&*change->wait) : ended.push_back(tid);
    }
    std::ranges::sort(ended);
    std::ranges::sort(begun, {}, &Wait::thread);
    columns_[kCounts].Put(ended.size());
    columns_[kCounts].Put(begun.size());
    int64_t tid_before = 0;
    for (const int32_t tid : ended)
      columns_[kEnded].PutSigned(tid - std::exchange(tid_before, tid));
    uint32_t thread_before = 0;
    Nanos age_before = 0;
    for (const Wait* wait : begun) {
      columns_[kWaiter].Put(wait->thread - std::exchange(thread_before, wait->thread));
      const auto [latest, first] = latest_.try_emplace(wait->thread);
      const bool repeat = !first && IsRepeat(*wait, latest->second);
      latest->second = *wait;
      columns_[kWaitStack].Put(repeat ? 0 : uint64_t{wait->stack} + 1);
      if (!repeat) columns_[kKind].Put(CodeOf(wait->kind));
      columns_[kHolder].Put(wait->holder + 1);
      const Nanos age = std::max<Nanos>(time - wait->since, 0) / kMillisecond;
      columns_[kAge].PutSigned(age - std::exchange(age_before, age));
    }
    changed_ |= !changes.empty();
  }

  std::string Pack() const { return changed_ ? PackColumns(columns_) : ""; }

 private:
  std::array<ColumnWriter, kWaitColumns> columns_;
  LatestWaits latest_;
  bool changed_ = false;
};

Error DamagedWaits() { return {Code::kDataLoss, "a block's waits cannot be decoded"}; }

WaitOutline ReadOutline(ByteReader& in, const Block& block) {
  WaitOutline outline;
  outline.sampling.lowered_rate = in.Varint();
  outline.sampling.why_absent = in.String().substr(0, kLongestExplanation);
  Nanos time = block.begin;
  for (size_t left = in.Index(kMostPasses); left > 0 && in.ok(); --left) {
    const uint64_t step = in.Varint();
    if (step >= static_cast<uint64_t>(block.end - time)) in.Fail();
    if (in.ok()) outline.passes.push_back(time += static_cast<Nanos>(step));
  }
  return outline;
}

class TableDecoder {
 public:
  TableDecoder(const Dictionary& dictionary, std::span<const uint32_t> stack_nodes)
      : dictionary_(dictionary), stack_nodes_(stack_nodes) {}

  Status Add(const Block& block) {
    ByteReader in(block.Part(PartTag::kWaits));
    if (in.empty()) return {};
    const WaitOutline outline = ReadOutline(in, block);
    const std::string_view packed = in.String();
    if (!in.ok() || table_.passes.size() + outline.passes.size() > kMostPasses)
      return DamagedWaits();
    std::string storage;
    std::array<ColumnReader, kWaitColumns> columns;
    PROFD_TRY(UnpackColumns(packed, storage, columns));
    LatestWaits latest;
    for (const Nanos time : outline.passes) {
      if (!table_.passes.empty() && time < table_.passes.back()) return DamagedWaits();
      if (!packed.empty() && !ReadPass(time, columns, latest)) return DamagedWaits();
      table_.passes.push_back(time);
    }
    lasting_spans_ += open_.size();
    return FullyRead(columns) && lasting_spans_ <= kMostLastingSpans ? Status() : DamagedWaits();
  }

  WaitTable Finish() {
    for (const auto& [tid, span] : open_) table_.spans[span].end_pass = table_.passes.size();
    return std::move(table_);
  }

 private:
  void End(int32_t tid) {
    const auto open = open_.find(tid);
    if (open == open_.end()) return;
    table_.spans[open->second].end_pass = table_.passes.size();
    open_.erase(open);
  }

  bool ReadPass(Nanos time, std::span<ColumnReader> columns, LatestWaits& latest) {
    const uint64_t ended = columns[kCounts].Get();
    const uint64_t begun = columns[kCounts].Get();
    if (ended > columns[kEnded].records().rest().size() ||
        begun > columns[kWaiter].records().rest().size() ||
        table_.spans.size() + begun > kMostSpans) {
      return false;
    }
    uint64_t tid = 0;  // Unsigned, so that damaged input wraps.
    for (uint64_t i = 0; i < ended; ++i)
      End(static_cast<int32_t>(tid += columns[kEnded].GetSigned()));
    uint64_t thread = 0;
    uint64_t age = 0;
    for (uint64_t i = 0; i < begun; ++i) {
      thread += columns[kWaiter].Get();
      age += columns[kAge].GetSigned();
      const uint64_t stack = columns[kWaitStack].Get();
      const uint64_t holder = columns[kHolder].Get();
      if (thread >= dictionary_.threads.size() || holder > dictionary_.threads.size() ||
          stack > stack_nodes_.size() || age > kOldestAge ||
          (stack == 0 && !latest.contains(thread))) {
        return false;
      }
      Wait& wait = latest[thread];
      if (stack != 0) {
        wait.stack = stack_nodes_[stack - 1];
        wait.kind = KindOf(columns[kKind].Get());
      }
      wait.thread = thread;
      wait.holder = holder - 1;
      wait.since = time - static_cast<Nanos>(age) * kMillisecond;
      End(dictionary_.threads[thread].tid);
      open_[dictionary_.threads[thread].tid] = table_.spans.size();
      table_.spans.push_back({wait, static_cast<uint32_t>(table_.passes.size())});
    }
    return true;
  }

  const Dictionary& dictionary_;
  std::span<const uint32_t> stack_nodes_;
  WaitTable table_;
  size_t lasting_spans_ = 0;
  boost::unordered_flat_map<int32_t, uint32_t> open_;  // Spans, by thread ID.
};

}  // namespace

void WaitWriter::Add(const WaitSampling& sampling) {
  latest_ = sampling;
  if (!worst_) worst_ = sampling;
  if (!sampling.why_absent.empty()) worst_->why_absent = sampling.why_absent;
  if (sampling.lowered_rate > 0 &&
      (worst_->lowered_rate == 0 || sampling.lowered_rate < worst_->lowered_rate)) {
    worst_->lowered_rate = sampling.lowered_rate;
  }
}

std::string WaitWriter::Encode(Nanos block_begin, Nanos until) {
  const std::span passes(passes_.begin(), std::ranges::lower_bound(passes_, until));
  if (!worst_ && passes.empty()) return {};
  const WaitSampling sampling = worst_.value_or(WaitSampling());
  std::string out;
  PutVarint(out, sampling.lowered_rate);
  PutString(out, sampling.why_absent);
  PutVarint(out, passes.size());
  // Where one wait follows another, the end of the first may be told last.
  const auto order = [](const WaitChange& change) {
    return std::pair(change.time, change.wait.has_value());
  };
  std::ranges::stable_sort(changes_, {}, order);
  PassEncoder encoder;
  auto next = changes_.begin();
  Nanos before = block_begin;
  for (const Nanos time : passes) {
    PutVarint(out, time - std::exchange(before, time));
    const auto end = std::ranges::upper_bound(changes_, time, {}, &WaitChange::time);
    encoder.Add(time, {std::exchange(next, end), end});
  }
  PutString(out, encoder.Pack());
  return out;
}

void WaitWriter::DropBefore(Nanos until) {
  worst_ = latest_;
  const auto kept = std::ranges::lower_bound(passes_, until);
  if (kept == passes_.begin()) return;
  std::erase_if(changes_,
                [last = kept[-1]](const WaitChange& change) { return change.time <= last; });
  changes_.shrink_to_fit();  // A segment's first block has every thread.
  passes_.erase(passes_.begin(), kept);
}

Result<std::optional<WaitOutline>> DecodeWaitOutline(const Block& block) {
  ByteReader in(block.Part(PartTag::kWaits));
  if (in.empty()) return std::nullopt;
  WaitOutline outline = ReadOutline(in, block);
  if (!in.ok()) return DamagedWaits();
  return outline;
}

uint64_t UnpackedWaitBytes(const Block& block) {
  ByteReader in(block.Part(PartTag::kWaits));
  ReadOutline(in, block);
  const std::string_view packed = in.String();
  return packed.empty() ? 0 : DecompressedSize(packed);
}

Result<WaitTable> DecodeWaits(const Segment& segment, const Dictionary& dictionary,
                              std::span<const uint32_t> stack_nodes) {
  TableDecoder decoder(dictionary, stack_nodes);
  for (const auto& block : segment.blocks) PROFD_TRY(decoder.Add(*block));
  return decoder.Finish();
}

}  // namespace profd
