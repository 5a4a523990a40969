#include "lib/recording/sample_codec.h"

#include <cmath>

#include "lib/base/cpu_list.h"
#include "lib/recording/columns.h"
#include "lib/recording/event_names.h"

namespace profd {
namespace {

enum SampleColumn : uint8_t {
  kPreamble,
  kSource,
  kPeriod,
  kTicks,
  kJitter,
  kThreadColumn,
  kStackColumn,
  kSampleColumns
};
enum ThreadCode : uint8_t { kSameThread, kThreadBefore, kFirstThread };

constexpr int64_t kFarthestNote = int64_t{1} << 60;

// One event on one CPU. Each column stores how a sample differs from what this predicts.
// Arithmetic is unsigned so that damaged input wraps.
struct Source {
  bool seen = false;
  uint32_t follower = 0;  // CPUs' timers fire in a fixed order.
  uint64_t period = 0;
  uint64_t grid = 0;  // Where its timer last fired, without that sample's interrupt latency.
  uint32_t thread = 0;
  uint32_t thread_before = 0;

  void Advance(uint64_t time, int64_t jitter, bool clock) {
    grid = seen && clock ? time - jitter + jitter / 4 : time;
    seen = true;
  }
  void SwitchTo(uint32_t next) {
    if (next != thread) thread_before = std::exchange(thread, next);
  }
};

class Sources {
 public:
  explicit Sources(const std::vector<EventInfo>& events) {
    for (const EventInfo& event : events) clocks_.push_back(IsClockEvent(event.type, event.config));
  }

  bool IsClock(size_t event) const { return clocks_[event] != 0; }
  uint32_t predicted() const { return sources_[current_].follower; }

  Source& Enter(uint32_t index) {
    if (index >= sources_.size()) sources_.resize(index + 1);
    const uint64_t period = sources_[current_].period;
    sources_[current_].follower = index;
    current_ = index;
    if (!sources_[index].seen) sources_[index].period = period;
    return sources_[index];
  }

 private:
  std::vector<uint8_t> clocks_;
  std::vector<Source> sources_{1};
  uint32_t current_ = 0;
};

// Turns samples into the integers of their columns, a few at a time.
class SampleEncoder {
 public:
  static constexpr size_t kAtOnce = 128;

  SampleEncoder(Nanos block_begin, const std::vector<EventInfo>& events, uint32_t first_new_stack)
      : sources_(events),
        event_count_(events.size()),
        new_stack_(first_new_stack),
        previous_time_(block_begin) {}

  void Encode(std::span<const Sample> samples, std::span<ColumnWriter> columns) {
    for (size_t row = 0; row < samples.size(); ++row) EncodeRow(samples[row], row);
    for (size_t column = kSource; column < kSampleColumns; ++column) {
      columns[column].PutAll(std::span(codes_[column]).first(samples.size()));
    }
  }

 private:
  void EncodeRow(const Sample& sample, size_t row) {
    const uint32_t index = sample.cpu * event_count_ + sample.event;
    codes_[kSource][row] = index == sources_.predicted() ? 0 : index + 1;
    Source& source = sources_.Enter(index);

    codes_[kPeriod][row] = ZigZag(static_cast<int64_t>(sample.period - source.period));
    source.period = sample.period;

    const bool clock = sources_.IsClock(sample.event);
    auto jitter = static_cast<int64_t>(sample.time - (source.seen ? source.grid : previous_time_));
    uint64_t ticks = 0;
    if (clock && source.seen && jitter > 0 && sample.period > 0) {
      const uint64_t rounded = jitter + sample.period / 2;
      // A busy CPU has a sample at every tick, which spares the division.
      const bool one = rounded >= sample.period && rounded - sample.period < sample.period;
      ticks = one ? 1 : rounded / sample.period;
    }
    jitter -= static_cast<int64_t>(ticks * sample.period);
    codes_[kTicks][row] = ticks;
    codes_[kJitter][row] = ZigZag(jitter);
    source.Advance(sample.time, jitter, clock);
    previous_time_ = sample.time;

    uint64_t thread = uint64_t{sample.thread} + kFirstThread;
    if (sample.thread == source.thread_before) thread = kThreadBefore;
    if (sample.thread == source.thread) thread = kSameThread;
    codes_[kThreadColumn][row] = thread;
    source.SwitchTo(sample.thread);

    // Without a branch: whether a stack is new cannot be predicted.
    codes_[kStackColumn][row] = (sample.stack + 1) * uint32_t{sample.stack != new_stack_};
    new_stack_ = std::max(new_stack_, sample.stack + 1);
  }

  Sources sources_;
  uint32_t event_count_;
  uint32_t new_stack_;
  uint64_t previous_time_;
  std::array<std::array<uint64_t, kAtOnce>, kSampleColumns> codes_{};
};

Nanos ReadSpan(ByteReader& in) {
  const Nanos span = in.Signed();
  if (span > -kFarthestNote && span < kFarthestNote) return span;
  in.Fail();
  return 0;
}

}  // namespace

std::string EncodeSamples(std::span<const Sample> samples, Nanos block_begin,
                          const std::vector<EventInfo>& events, uint32_t first_new_stack) {
  if (samples.empty()) return {};
  std::array<ColumnWriter, kSampleColumns> columns;
  columns[kPreamble].Put(first_new_stack);
  SampleEncoder encoder(block_begin, events, first_new_stack);
  for (size_t done = 0; done < samples.size(); done += SampleEncoder::kAtOnce) {
    encoder.Encode(samples.subspan(done, std::min(SampleEncoder::kAtOnce, samples.size() - done)),
                   columns);
  }
  return PackColumns(columns);
}

Status DecodeSamples(const Block& block, const std::vector<EventInfo>& events,
                     std::vector<Sample>& samples) {
  const Error damaged{Code::kDataLoss, "a block's samples cannot be decoded"};
  std::string storage;
  std::array<ColumnReader, kSampleColumns> columns;
  PROFD_TRY(UnpackColumns(block.samples, storage, columns));
  if (block.sample_count > storage.size() || events.size() > kMostEvents) return damaged;
  samples.resize(block.sample_count);
  if (samples.empty()) return {};

  Sources sources(events);
  uint32_t new_stack = columns[kPreamble].Get();
  Nanos previous_time = block.begin;
  for (Sample& sample : samples) {
    const uint64_t source_code = columns[kSource].Get();
    const uint64_t index = source_code == 0 ? sources.predicted() : source_code - 1;
    if (index >= kMaxCpus * events.size()) return damaged;
    sample.cpu = static_cast<uint32_t>(index) / static_cast<uint32_t>(events.size());
    sample.event = index - sample.cpu * events.size();
    Source& source = sources.Enter(index);

    sample.period = source.period += columns[kPeriod].GetSigned();

    const uint64_t expected =
        (source.seen ? source.grid : previous_time) + columns[kTicks].Get() * sample.period;
    const int64_t jitter = columns[kJitter].GetSigned();
    sample.time = static_cast<Nanos>(expected + jitter);
    if (sample.time < previous_time || sample.time >= block.end) return damaged;
    source.Advance(sample.time, jitter, sources.IsClock(sample.event));
    previous_time = sample.time;

    const uint64_t thread = columns[kThreadColumn].Get();
    if (thread != kSameThread) {
      source.SwitchTo(thread == kThreadBefore ? source.thread_before : thread - kFirstThread);
    }
    sample.thread = source.thread;

    const uint64_t stack = columns[kStackColumn].Get();
    sample.stack = stack == 0 ? new_stack : stack - 1;
    new_stack = std::max(new_stack, sample.stack + 1);
  }
  if (!FullyRead(columns)) return damaged;
  return {};
}

std::string EncodeNotes(const Notes& notes, Nanos block_begin) {
  std::string out;
  if (notes.holes.empty() && notes.vitals.empty() && notes.text_pokes.empty()) return out;
  PutVarint(out, notes.holes.size());
  for (const Hole& hole : notes.holes) {
    PutVarint(out, static_cast<uint8_t>(hole.cause));
    PutSigned(out, hole.begin - block_begin);
    PutSigned(out, hole.end - hole.begin);
    PutSigned(out, hole.cpu);
    PutSigned(out, hole.count);
  }
  PutVarint(out, notes.text_pokes.size());
  for (const TextPoke& poke : notes.text_pokes) {
    PutSigned(out, poke.time - block_begin);
    PutSigned(out, poke.cpu);
    PutRaw(out, poke.address);
    PutString(out, poke.old_bytes);
    PutString(out, poke.new_bytes);
  }
  for (const Vitals& vitals : notes.vitals) {
    PutSigned(out, vitals.time - block_begin);
    for (const auto sign : kVitalSigns) {
      PutVarint(out, vitals.*sign >= 0 ? std::lround(vitals.*sign * 100) + 1 : 0);
    }
  }
  return out;
}

Result<Notes> DecodeNotes(const Block& block) {
  Notes notes;
  if (block.notes.empty()) return notes;
  ByteReader in(block.notes);
  notes.holes.resize(in.Count());
  for (Hole& hole : notes.holes) {
    hole.cause = static_cast<HoleCause>(in.Index(kHoleCauses));
    hole.begin = block.begin + ReadSpan(in);
    hole.end = hole.begin + ReadSpan(in);
    hole.cpu = static_cast<int32_t>(in.Signed());
    hole.count = in.Signed();
  }
  for (uint64_t pokes = in.Varint(); pokes > 0 && in.ok(); --pokes) {
    notes.text_pokes.push_back({block.begin + ReadSpan(in), static_cast<int32_t>(in.Signed()),
                                in.Raw<uint64_t>(), std::string(in.String()),
                                std::string(in.String())});
  }
  while (!in.empty()) {
    Vitals& vitals = notes.vitals.emplace_back();
    vitals.time = block.begin + ReadSpan(in);
    for (const auto sign : kVitalSigns) {
      if (const uint64_t code = in.Varint(); code > 0) {
        vitals.*sign = static_cast<float>(code - 1) / 100;
      }
    }
  }
  if (!in.ok()) return Error{Code::kDataLoss, "a block's notes cannot be decoded"};
  return notes;
}

std::string EncodeExecs(std::span<const ExecCount> execs, Nanos block_begin) {
  std::string out;
  Nanos previous = block_begin;
  for (const ExecCount& exec : execs) {
    PutSigned(out, exec.time - std::exchange(previous, exec.time));
    PutVarint(out, exec.parent);
    PutString(out, exec.program);
    PutVarint(out, exec.count);
  }
  return out;
}

Result<std::vector<ExecCount>> DecodeExecs(const Block& block) {
  std::vector<ExecCount> execs;
  ByteReader in(block.Part(PartTag::kExecs));
  for (Nanos time = block.begin; !in.empty();) {
    const Nanos step = ReadSpan(in);
    time += step;
    execs.push_back({time, static_cast<uint32_t>(in.Varint()), std::string(in.String()),
                     static_cast<uint32_t>(in.Varint())});
    if (step < 0 || time >= block.end) in.Fail();
  }
  if (!in.ok()) return Error{Code::kDataLoss, "a block's execs cannot be decoded"};
  return execs;
}

}  // namespace profd
