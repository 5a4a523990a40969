// The kernel's records, from a ring through the parser to the process model. The input is a byte
// of options, and then the content of a tracking ring and of a sample ring.
#include <algorithm>
#include <bit>

#include "daemon/record/process/model.h"
#include "daemon/record/rings/record_stream.h"
#include "fuzz/fuzz.h"
#include "lib/base/bytes.h"
#include "simulation/kernel_records.h"

namespace profd::fuzz {
namespace {

enum RecordOption : uint8_t { kWithStack = 1, kWithCgroup = 2, kCountsLoss = 4 };

SampleLayout LayoutFor(uint8_t options) {
  return {(options & kWithStack) != 0 ? uint64_t{0x7} : 0, (options & kWithCgroup) != 0};
}

// The reader starts in the middle, so that records wrap around the end.
class FilledRing {
 public:
  FilledRing(std::string_view content, RecordStream::Options options)
      : data_(std::bit_ceil(content.size() + 32), '\0'),
        stream_(Passed(Ring(&control_, data_)), std::move(options)) {
    control_.data_head = data_.size() / 2;
    for (const char byte : content) data_[control_.data_head++ % data_.size()] = byte;
    control_.data_head -= control_.data_head % 8;
  }

  RecordStream* stream() { return &stream_; }

 private:
  static Ring Passed(Ring ring) {
    ring.Skip(ring.size() / 2);
    ring.Release();
    return ring;
  }

  perf_event_mmap_page control_{};
  std::string data_;
  RecordStream stream_;
};

class CheckingSink final : public RecordSink {
 public:
  explicit CheckingSink(const SampleLayout& layout) : layout_(layout) {}

  void OnSample(const RawSample& sample) override {
    ++records_;
    Expect(sample.kernel_chain.size() % 8 == 0 && sample.user_chain.size() % 8 == 0);
    Expect(!sample.in_user || (sample.kernel_chain.empty() && !sample.user_chain.empty()));
    if (!sample.registers.empty()) {
      const std::string encoded = test::EncodeSample(sample, layout_, sample.stack.size() + 8);
      RawSample again;
      uint64_t event = 0;
      Expect(ParseSample(encoded, layout_, again, event) && TimeOfSampling(encoded) == sample.time);
      Expect(again.pid == sample.pid && again.tid == sample.tid && again.stack == sample.stack &&
             again.registers == sample.registers && again.cgroup_id == sample.cgroup_id);
    }
    if (sample.pid <= 0 || sample.tid <= 0) return;
    const auto* thread = model_.ThreadFor(sample.pid, sample.tid, Tick());
    if (thread == nullptr) thread = &model_.Discover(sample.pid, sample.tid, now_);
    Expect((*thread)->tid == sample.tid && (*thread)->process->key.pid == sample.pid);
  }

  void OnTracking(const TrackingRecord& record) override {
    ++records_;
    const std::string encoded = test::EncodeTracking(record);
    const std::optional<TrackingRecord> again = ParseTracking(encoded);
    Expect(again && test::EncodeTracking(*again) == encoded);
    std::visit(
        [this](const auto& body) {
          if constexpr (requires { body.tid; }) {
            if (body.pid <= 0 || body.tid <= 0) return;
            model_.Apply(Tick(), body);
            CheckMappings(body.pid);
          }
        },
        record.body);
  }

  void OnHole(const Hole& hole) override { Expect(hole.begin <= hole.end); }
  void OnBlind(Nanos /*until*/) override { model_.Distrust(now_); }

  size_t records() const { return records_; }

 private:
  // The model takes records in any order, but on a clock that only advances.
  Nanos Tick() {
    model_.Expire(now_ += kSecond / 2);
    return now_;
  }

  void CheckMappings(int32_t pid) const {
    const Process* process = model_.Find(pid);
    if (process == nullptr) return;
    uint64_t covered = 0;
    for (const Mapping& mapping : process->space.ToVector()) {
      Expect(mapping.start >= covered && mapping.end > mapping.start);
      Expect(process->space.Find(mapping.end - 1)->binary == mapping.binary);
      covered = mapping.end;
    }
  }

  SampleLayout layout_;
  ProcessModel model_{{[](Process&) {}, [](Process&) {}, [](Process&) {}}};
  Nanos now_ = kSecond;
  size_t records_ = 0;
};

bool RunRecords(std::string_view input) {
  const auto options = ByteReader(TakePart(input)).Raw<uint8_t>();
  RecordStream::Options stream{.largest_record = 64,
                               .layout = LayoutFor(options),
                               .events = {{0, 0}, {1, 1}},
                               .clock = [] { return kSecond; },
                               .restart_events = [] {}};
  if ((options & kCountsLoss) != 0) stream.count_lost = [] { return 3; };
  FilledRing tracking(TakePart(input), stream);
  stream.role = StreamRole::kSamples;
  FilledRing samples(input, stream);
  CheckingSink sink(stream.layout);
  for (const Nanos until : {5 * kSecond, kNever - 1}) {
    DrainInOrder({tracking.stream(), samples.stream()}, until, sink);
  }
  return sink.records() > 0;
}

std::vector<std::string> RecordsSeeds() {
  const TrackingRecord records[] = {
      {1, ForkRecord{2, 1, 2, 1}},
      {2, CommRecord{2, 2, "app", true}},
      {3, MmapRecord{2, 2, 0x1000, 0x3000, 0, 8, 1, 77, 1, "/bin/app (deleted)"}},
      {4, MmapRecord{2, 2, 0x2000, 0x1000, 0, 0, 0, 0, 0, "//anon"}},
      {5, MmapRecord{2, 2, 0x8000, 0x1000, 0, 8, 1, 78, 1, "/tmp/jit-2.dump"}},
      {6, ForkRecord{2, 2, 3, 2}},
      {7, ForkRecord{4, 2, 4, 3}},
      {8, CgroupRecord{9, "/a.slice"}},
      {9, KsymbolRecord{0xffffffffc0000000, 64, false, "bpf_prog"}},
      {10, TextPoke{.address = 0xffffffff81000000, .old_bytes = "ab", .new_bytes = "cd"}},
      {9 * kSecond, ExitRecord{2, 2}}};
  std::string tracking = test::EncodeLost(1);
  for (const TrackingRecord& record : records) tracking += test::EncodeTracking(record);

  const std::string words(24, 'w');
  RawSample sample{.time = 11, .ip = 0x1010, .period = 1, .cgroup_id = 9, .pid = 2, .tid = 3};
  sample.kernel_chain = sample.user_chain = sample.registers = sample.stack = words;
  std::vector<std::string> seeds;
  for (const int options : {0, kWithStack | kWithCgroup | kCountsLoss}) {
    sample.in_user = options == 0;
    const std::string samples = test::EncodeSample(sample, LayoutFor(options), 32) +
                                test::EncodeThrottle(12, true) + test::EncodeLost(2) +
                                test::EncodeThrottle(6 * kSecond, false);
    const std::string first(1, static_cast<char>(options));
    seeds.push_back(JoinParts({first, tracking, samples}));
    seeds.push_back(JoinParts({first, "", samples}));
  }
  return seeds;
}

}  // namespace

Target RecordsTarget() { return {"records", RunRecords, RecordsSeeds}; }

}  // namespace profd::fuzz
