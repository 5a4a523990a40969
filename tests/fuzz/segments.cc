// Segments, from a file to perf.data. The input is either a script of what to record, which must
// come back exactly, or a segment, whole or in parts.
#include <algorithm>

#include "fuzz/fuzz.h"
#include "fuzz/segment_parts.h"
#include "lib/base/bytes.h"
#include "lib/base/units.h"
#include "lib/output/perf_data.h"
#include "lib/query/threads.h"
#include "lib/recording/segment_file.h"
#include "lib/recording/segment_reader.h"
#include "support/recording.h"

namespace profd::fuzz {
namespace {

struct Recorded {
  Nanos time = 0;
  uint64_t period = 0;
  uint16_t cpu = 0;
  uint16_t event = 0;
  int32_t tid = 0;
  std::vector<std::pair<std::string, uint64_t>> frames;  // Paths and offsets.

  auto operator<=>(const Recorded&) const = default;
};

// Follows every index, as an export does.
class Collector final : public SampleVisitor {
 public:
  Status OnSegment(const SegmentHeader& header, const Dictionary& dictionary) override {
    header_ = &header;
    dictionary_ = &dictionary;
    return {};
  }

  Status OnSamples(std::span<const Sample> samples) override {
    for (const Sample& sample : samples) {
      Expect(sample.stack != 0 && sample.event < header_->events.size());
      Expect(recorded.empty() || recorded.back().time <= sample.time);
      const StoredThread& thread = dictionary_->threads.at(sample.thread);
      Expect(thread.process < dictionary_->processes.size() &&
             thread.cgroup < dictionary_->cgroups.size());
      recorded.push_back({sample.time, sample.period, sample.cpu, sample.event, thread.tid});
      dictionary_->ForEachFrame(sample.stack, [&](uint32_t index) {
        const Frame& frame = dictionary_->frames.at(index);
        recorded.back().frames.emplace_back(dictionary_->binaries.at(frame.binary).file.path,
                                            frame.offset);
      });
    }
    return {};
  }

  std::vector<Recorded> recorded;

 private:
  const SegmentHeader* header_ = nullptr;
  const Dictionary* dictionary_ = nullptr;
};

Result<std::vector<Recorded>> ReadAndExport(std::string_view bytes) {
  PROFD_ASSIGN(const SegmentFile file, ReadSegmentFile(PathOf(FileWith(bytes))));
  const Window window = test::WindowOver({file.segment});
  PROFD_ASSIGN(const WindowFacts facts, ReadFacts(window, {.cgroups = {"/a"}}));
  Accepted(SegmentReader::ReadEntries(file.segment));
  Collector collector;
  PROFD_TRY(ReadSamples(window, {}, collector));
  StringSink sink;
  Symbolizer nameless("", [](const std::string&) { return nullptr; });
  PROFD_ASSIGN(const PerfDataResult exported,
               WritePerfData(window, facts, {}, {.pipe = bytes.size() % 2 == 0}, nameless, sink));
  Expect(exported.samples == collector.recorded.size());
  const NamedWindow wall{window, nameless, {.measure = Measure::kWall}};
  Accepted(SummarizeTop(wall, {}));
  Accepted(SummarizeThreads(wall));
  return std::move(collector.recorded);
}

// Each step is a letter and its numbers.
class Script {
 public:
  explicit Script(std::string_view steps) : in_(steps), writer_(Header()) {
    while (!in_.empty()) Step(in_.Raw<char>());
    writer_.Seal(now_ + 1);
  }

  const Segment& segment() const { return writer_.sealed(); }
  const std::vector<Recorded>& recorded() const { return recorded_; }

 private:
  static SegmentHeader Header() {
    SegmentHeader header = test::SyntheticHeader(kSecond);
    header.events.push_back({"page-faults", 1, 2, 100});
    return header;
  }

  uint8_t Below(uint8_t limit) { return in_.Raw<uint8_t>() % limit; }

  void Step(char step) {
    if (step == 't') now_ += static_cast<Nanos>(in_.Varint() % kMinute);
    if (step == 's') AddSample(now_);
    if (step == 'l') AddSample(std::max(segment().end(), now_ - in_.Raw<uint32_t>()));
    if (step == 'b') writer_.Seal(++now_);
    if (step == 'e') writer_.dictionary().EndProcess({Below(4), 1}, now_);
    if (step == 'h') writer_.Add(Hole{HoleCause{Below(kHoleCauses)}, now_, now_ + 1, Below(8), 1});
    if (step == 'v') writer_.Add(Vitals{now_, static_cast<float>(Below(101))});
    if (step == 'p') writer_.Add(TextPoke{now_, Below(8), in_.Varint(), "ab", "cd"});
    if (step == 'w') AddWorkloadVitals();
    if (step == 'P') writer_.waits().AddPass(now_);
    if (step == 'W') AddWait();
    if (step == 'E') writer_.waits().Add({now_, Below(16)});
  }

  void AddWait() {
    DictionaryWriter& dictionary = writer_.dictionary();
    const uint32_t process = dictionary.InternProcess({.key = {Below(4), 1}, .name = "app"});
    const auto thread_of = [&](int32_t tid) {
      return dictionary.InternThread({process, tid, "thread", dictionary.InternCgroup({0, "/a"})});
    };
    const FrameKey frame{dictionary.InternSharedModule(dictionary.InternBinary({})), in_.Varint()};
    const int32_t tid = Below(16);
    const Wait wait{thread_of(tid),
                    dictionary.InternStack({&frame, 1}),
                    thread_of(Below(16)),
                    {WaitReason{Below(14)}, Below(2) == 0},
                    now_};
    writer_.waits().Add({now_, tid, wait});
  }

  void AddWorkloadVitals() {
    DictionaryWriter& dictionary = writer_.dictionary();
    const uint32_t cgroup = dictionary.InternCgroup({Below(2), "/a"});
    dictionary.NameContainer(cgroup, {"", "web", "nginx", "shop", "web-0"});
    const uint32_t process = dictionary.InternProcess({.key = {Below(4), 1}, .name = "app"});
    const uint32_t thread = dictionary.InternThread({process, 1, "app", cgroup, true});
    const CgroupSigns signs{.cores = static_cast<double>(in_.Varint()), .oom_kills = 1};
    writer_.Add(WorkloadVitals{now_, {{cgroup, kSecond, signs}}, {{thread, kMiB, in_.Varint()}}});
  }

  void AddSample(Nanos time) {
    DictionaryWriter& dictionary = writer_.dictionary();
    Recorded sample{time, in_.Varint(), Below(8), Below(2), Below(16)};
    const uint32_t process = dictionary.InternProcess({.key = {sample.tid % 4, 1}, .name = "app"});
    const uint32_t cgroup = dictionary.InternCgroup({Below(2), "/a"});
    std::vector<FrameKey> keys;
    for (int left = Below(8); left >= 0; --left) {
      const uint8_t number = Below(16);
      const auto kind = static_cast<BinaryKind>(number % 7);
      const uint64_t start = uint64_t{number} << 32;
      sample.frames.emplace_back("/" + std::to_string(number), in_.Varint());
      const uint32_t binary = dictionary.InternBinary({{kind, sample.frames.back().first}});
      keys.push_back({InKernel(kind) || kind == BinaryKind::kUnknown
                          ? dictionary.InternSharedModule(binary)
                          : dictionary.InternMapping(process, binary, start, start + kGiB, 0),
                      sample.frames.back().second});
    }
    const uint32_t thread = dictionary.InternThread({process, sample.tid, "thread", cgroup});
    const Sample stored{time, sample.period, thread, 0, sample.cpu, sample.event};
    std::ranges::copy(keys, writer_.RoomForStack(keys.size()));
    writer_.Add(stored, keys.size());
    recorded_.push_back(std::move(sample));
  }

  ByteReader in_;
  SegmentWriter writer_;
  Nanos now_ = kSecond;
  std::vector<Recorded> recorded_;
};

bool CheckRoundTrip(std::string_view steps) {
  const Script script(steps);
  std::vector<Recorded> written = script.recorded();
  std::vector<Recorded> read = ValueOf(ReadAndExport(EncodeSegment(script.segment())));
  std::ranges::sort(written);
  std::ranges::sort(read);
  Expect(read == written);
  return !read.empty();
}

bool RunSegments(std::string_view input) {
  const std::string_view kind = TakePart(input);
  if (kind == "script") return CheckRoundTrip(input);
  if (kind == "block") return Accepted(ParseBlock(input));
  return Accepted(ReadAndExport(kind == "parts" ? AssembleSegment(input) : std::string(input)));
}

std::vector<std::string> SegmentsSeeds() {
  using namespace std::string_literals;
  const std::string tick = "t\x80\xad\xe2\x04";  // 10 ms.
  const std::string user = "s\x80\xad\xe2\x04\0\0\1\0\1\1\x10\1\x20"s;
  const std::string mixed = "s\1\1\1\6\1\5\4\x10\5\x20\6\x30\3\x40\2\x50\1\x20"s;
  const std::string late = "l\1\0\0\0\1\1\0\5\0\0\0\x10"s;
  const std::string notes = "h\0\1h\4\1v\x20p\0\x7fw\1\2\3\4W\1\1\1\2\3\1W\1\1\2\1\3\1Pt\x7fPE\1"s;
  std::vector<std::string> seeds;
  for (const std::string& steps : {user, user + tick + mixed + notes + tick + user + late + "b" +
                                             tick + mixed + tick + user + "e\1"}) {
    const Script script(steps);
    seeds.push_back(JoinParts({"script", steps}));
    seeds.push_back(JoinParts({"parts", DismantleSegment(script.segment())}));
    seeds.push_back(JoinParts({"file", EncodeSegment(script.segment())}));
    seeds.push_back(JoinParts({"block", SerializeBlock(*script.segment().blocks[0])}));
  }
  return seeds;
}

}  // namespace

Target SegmentsTarget() { return {"segments", RunSegments, SegmentsSeeds}; }

}  // namespace profd::fuzz
