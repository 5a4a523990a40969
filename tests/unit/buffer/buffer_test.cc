#include <random>

#include "daemon/record/buffer/rolling_buffer.h"
#include "lib/base/bytes.h"
#include "lib/recording/columns.h"
#include "lib/recording/dictionary_format.h"
#include "lib/recording/segment_reader.h"
#include "support/check.h"
#include "support/complaint.h"
#include "support/recording.h"

namespace profd::test {
namespace {

constexpr Nanos kStart = 1000 * kSecond;

Segment RandomSegment(std::vector<Sample>& written) {
  std::mt19937_64 random(1);
  SegmentHeader header = SyntheticHeader(kStart);
  header.events.push_back({"page-faults", 1, 2, 100});
  SegmentWriter writer(header);
  Nanos time = kStart;
  for (int i = 1; i <= 600; ++i) {
    time += static_cast<Nanos>(random() % (i % 7 == 0 ? kSecond : 3));
    const SyntheticSample sample{.time = time,
                                 .pid = static_cast<int32_t>(random() % 5),
                                 .offsets = {random() % 9, random() % 3},
                                 .period = i % 5 == 0 ? random() % kHour : kMillisecond,
                                 .cpu = static_cast<uint16_t>(random() % 300),
                                 .event = static_cast<uint16_t>(random() % 2)};
    AddSample(writer, sample);
    written.push_back({sample.time, sample.period, static_cast<uint32_t>(sample.pid),
                       static_cast<uint32_t>(sample.offsets[0]), sample.cpu, sample.event});
    if (i % 200 == 0) writer.Seal(++time);
  }
  return writer.sealed();
}

// With the pid in place of the thread, and the leaf's offset in place of the stack.
Result<std::vector<Sample>> Decode(const Segment& segment) {
  PROFD_ASSIGN(const SegmentReader reader, SegmentReader::Open(segment));
  const Dictionary& d = reader.dictionary();
  std::vector<Sample> all;
  std::vector<Sample> samples;
  for (const auto& block : segment.blocks) {
    PROFD_TRY(DecodeNotes(*block));
    PROFD_TRY(reader.ReadSamples(*block, samples));
    for (Sample sample : samples) {
      sample.thread = d.processes.at(d.threads.at(sample.thread).process).key.pid;
      sample.stack = d.frames.at(d.nodes.at(sample.stack).frame).offset;
      all.push_back(sample);
    }
  }
  return all;
}

TEST(SegmentCodec, GivesBackEverySampleExactly) {
  std::vector<Sample> written;
  Segment segment = RandomSegment(written);
  EXPECT_EQ(Must(ParseHeader(SerializeHeader(*segment.header))), *segment.header);
  for (auto& block : segment.blocks) {
    block = std::make_shared<Block>(Must(ParseBlock(SerializeBlock(*block))));
  }
  EXPECT_TRUE(Must(Decode(segment)) == written);
}

TEST(SegmentCodec, PassesOverWhatALaterProfdMayAdd) {
  using namespace dictionary_format;
  std::string entries(1, kSized + 30);
  PutString(entries, "a new kind");
  std::string fields(1, 7);
  PutString(fields, "/path");
  entries += static_cast<char>(kSized + kCgroup);
  PutString(entries, fields + "a new field");
  std::array<ColumnWriter, kColumns> columns;
  columns[kEntries].Append(entries);
  std::string part(1, 9);
  PutString(part, "a new part");

  const Segment segment{std::make_shared<SegmentHeader>(
                            Must(ParseHeader(SerializeHeader(SyntheticHeader(0)) + part))),
                        {std::make_shared<Block>(Must(
                            ParseBlock(SerializeBlock({0, 1, 0, PackColumns(columns)}) + part)))}};
  EXPECT_EQ(Must(SegmentReader::Open(segment)).dictionary().cgroups.at(0).path, "/path");
}

TEST(SegmentCodec, ReadsWholeDespiteUnknownPartsEntriesAndKinds) {
  using namespace dictionary_format;
  SegmentWriter writer(SyntheticHeader(kStart));
  DictionaryWriter& dictionary = writer.dictionary();
  const uint32_t process = dictionary.InternProcess({{7, 1}, static_cast<ProcessOrigin>(9)});
  const uint32_t thread = dictionary.InternThread({process, 7, "app", dictionary.InternCgroup({})});
  const uint32_t module = dictionary.InternSharedModule(
      dictionary.InternBinary({{static_cast<BinaryKind>(99), "a.py"}, {static_cast<IdOrigin>(9)}}));
  const FrameKey frame{module, 42};
  writer.Add(Sample{kStart, 1, thread, dictionary.InternStack({&frame, 1})});
  const ExecCount execs{kStart, thread, "true", 3};
  writer.Add(execs);
  Block first = *writer.Seal(kStart + 1);
  first.parts.insert(first.parts.begin(), {{PartTag{2}, "waits"}, {PartTag{300}, "\xff"}});
  std::string entry(1, kSized + 30);
  PutString(entry, "a new kind");
  std::array<ColumnWriter, kColumns> columns;
  columns[kEntries].Append(entry);
  Block second = *writer.Seal(kStart + 2);
  second.dictionary = PackColumns(columns);
  AddSample(writer, {kStart + 2});
  Segment segment{writer.sealed().header};
  for (const Block& block : {first, second, *writer.Seal(kStart + 3)}) {
    segment.blocks.push_back(std::make_shared<Block>(Must(ParseBlock(SerializeBlock(block)))));
  }

  EXPECT_TRUE(
      Must(Decode(segment)) ==
      (std::vector<Sample>{{kStart, 1, 7, 42}, {kStart + 2, 10 * kMillisecond, 100, 0x1010}}));
  const SegmentReader reader = Must(SegmentReader::Open(segment));
  EXPECT_EQ(reader.dictionary().binaries[0].file.kind, BinaryKind::kUnknown);
  EXPECT_EQ(Must(reader.ReadExecs(*segment.blocks[0])), std::vector{execs});
}

TEST(SegmentCodec, DetailsInALaterBlockCompleteOnlyTheirOwnEntry) {
  SegmentWriter writer(SyntheticHeader(kStart));
  StoredProcess process{.key = {7, 1}, .name = "python3"};
  const uint32_t first = writer.dictionary().InternProcess(process);
  writer.Seal(kStart + 1);
  const ProcessDetails details{0, "root", "a.py", "bash", "run.sh"};
  writer.dictionary().CompleteProcess(process, details);
  const uint32_t of_another_user = writer.dictionary().InternProcess(process);
  process.details = details;
  EXPECT_EQ(writer.dictionary().InternProcess(process), first);
  writer.Seal(kStart + 2);
  const Dictionary read = Must(SegmentReader::ReadEntries(writer.sealed()));
  EXPECT_EQ(read.processes.at(first).details, details);
  EXPECT_EQ(read.processes.at(of_another_user).details, ProcessDetails());
}

TEST(SegmentCodec, DamageGivesAnErrorOrValidIndexes) {
  std::vector<Sample> written;
  const Segment segment = RandomSegment(written);
  std::mt19937 random(2);
  int refused = 0;
  for (int i = 0; i < 300; ++i) {
    std::string bytes = SerializeBlock(*segment.blocks[0]);
    bytes[random() % bytes.size()] ^= static_cast<char>(1 << random() % 8);
    const Result<Block> block = ParseBlock(bytes);
    refused += !block.ok() || !Decode({segment.header, {std::make_shared<Block>(*block)}}).ok();
  }
  EXPECT_GT(refused, 30);
}

TEST(SegmentCodec, RefusesAStackThatIsDeeperThanAnyRecorded) {
  for (const size_t depth : {16384, 16385}) {
    SegmentWriter writer(SyntheticHeader(0));
    AddSample(writer, {.offsets = std::vector<uint64_t>(depth, 0x1000)});
    writer.Seal(kSecond);
    EXPECT_EQ(SegmentReader::Open(writer.sealed()).ok(), depth == 16384);
  }
}

TEST(SegmentCodec, CutsNamesThatAreLongerThanAnyRecorded) {
  SegmentWriter writer(SyntheticHeader(0));
  const std::string huge(kMiB, 'x');
  AddSample(writer, {.comm = huge, .path = huge, .cgroup = huge, .build_id = huge});
  writer.Seal(kSecond);
  const Dictionary read = Must(SegmentReader::ReadEntries(writer.sealed()));
  EXPECT_EQ((std::vector{read.processes[0].name.size(), read.threads[0].name.size(),
                         read.binaries[0].identity.build_id.size(),
                         read.binaries[0].file.path.size(), read.cgroups[0].path.size()}),
            (std::vector<size_t>{256, 256, 256, 8192, 8192}));
}

TEST(SegmentCodec, RefusesALifeWhoseTimesCouldOverflow) {
  const auto is_read = [](Nanos started, Nanos born, Nanos ended) {
    SegmentWriter writer(SyntheticHeader(0));
    writer.dictionary().InternProcess({.key = {7, started}, .born = born});
    writer.dictionary().EndProcess({7, started}, kMinute);
    writer.dictionary().EndProcess({7, started}, ended);
    writer.Seal(kSecond);
    return SegmentReader::ReadEntries(writer.sealed()).ok();
  };
  EXPECT_TRUE(is_read(1, -kDay, kHour));  // A suspend puts a birth before the clock's zero.
  EXPECT_TRUE(is_read(1, 1, kNever));
  EXPECT_FALSE(is_read(kNever - 1, 1, kNever));
  EXPECT_FALSE(is_read(0, -kNever, kHour));
  EXPECT_FALSE(is_read(1, 1, kNever - 1));
}

TEST(SegmentCodec, RefusesMoreEntriesThanAnyRecorded) {
  std::array<ColumnWriter, dictionary_format::kColumns> columns;
  const std::string cgroup = {dictionary_format::kCgroup, 1, 0};
  for (int i = 0; i < 1 << 19; ++i) columns[dictionary_format::kEntries].Append(cgroup);
  Segment segment{std::make_shared<SegmentHeader>(SyntheticHeader(0))};
  segment.blocks.assign(2, std::make_shared<Block>(Block{.dictionary = PackColumns(columns)}));
  EXPECT_TRUE(SegmentReader::Open(segment).ok());
  segment.blocks.push_back(segment.blocks.front());
  EXPECT_FALSE(SegmentReader::Open(segment).ok());
}

TEST(SegmentCodec, KeepsNotesAndPutsTextPokesInTheirOwnBlock) {
  SegmentWriter writer(SyntheticHeader(kStart));
  const Hole hole{HoleCause::kClockStep, kStart + 5, kStart + 5, -1, -kHour};
  const TextPoke poke{kStart + 2 * kSecond, 3, kKernelStart, "old", "newer"};
  writer.Add(hole);
  writer.Add(poke);
  const Notes first = Must(DecodeNotes(*writer.Seal(kStart + kSecond)));
  EXPECT_EQ(first.holes, std::vector{hole});
  EXPECT_TRUE(first.text_pokes.empty());
  EXPECT_EQ(Must(DecodeNotes(*writer.Seal(kStart + 3 * kSecond))).text_pokes, std::vector{poke});
}

TEST(SegmentCodec, ASampleStoredLateDoesNotMoveAProcessEndBack) {
  SegmentWriter writer(SyntheticHeader(kStart));
  AddSample(writer, {kStart});
  for (const Nanos end : {kStart + 99, kNever, kStart + 7, kStart + 9, kStart + 8}) {
    writer.dictionary().EndProcess({100, 1}, end);
  }
  writer.Seal(kStart + kSecond);
  EXPECT_EQ(Must(SegmentReader::Open(writer.sealed())).dictionary().processes[0].ended, kStart + 9);
}

TEST(SegmentCodec, AFileBorrowsAnIdentityOnlyFromTheSameMappingOfTheSameProcess) {
  SegmentWriter writer(SyntheticHeader(kStart));
  DictionaryWriter& dictionary = writer.dictionary();
  const auto map = [&](int32_t pid, const FileName& file, const std::string& id) {
    const uint32_t binary = dictionary.InternBinary(
        {file, {id.empty() ? IdOrigin::kNone : IdOrigin::kBuildIdNote, id}});
    dictionary.InternMapping(dictionary.InternProcess({.key = {pid, 1}}), binary, 0x1000, 0x2000,
                             0);
    return binary;
  };
  const FileName slow{BinaryKind::kFile, "/slow", 8, 1, 5};
  const FileName rewritten{BinaryKind::kFile, "/rewritten", 8, 1, 6};
  const FileName vdso{BinaryKind::kVdso, "[vdso]"};
  const std::array unidentified = {map(1, slow, ""), map(2, rewritten, ""), map(3, vdso, "")};
  map(1, slow, "slow");
  map(4, rewritten, "new");
  map(5, vdso, "64-bit");
  writer.Seal(kStart + 1);

  const SegmentReader reader = Must(SegmentReader::Open(writer.sealed()));
  std::string borrowed;
  for (const uint32_t binary : unidentified)
    borrowed += reader.dictionary().binaries[binary].identity.build_id + ";";
  EXPECT_EQ(borrowed, "slow;;;");
}

// The innermost offset of each sample.
struct Leaves final : SampleVisitor {
  Status OnSegment(const SegmentHeader& /*header*/, const Dictionary& latest) override {
    dictionary = &latest;
    return {};
  }
  Status OnSamples(std::span<const Sample> samples) override {
    for (const Sample& sample : samples) {
      offsets.push_back(dictionary->frames.at(dictionary->nodes.at(sample.stack).frame).offset);
    }
    return {};
  }

  const Dictionary* dictionary = nullptr;
  std::vector<uint64_t> offsets;
};

TEST(Window, ASecondReadingLoadsOnlyTheSegmentsThatThereWasNoRoomToKeep) {
  std::vector<Sample> written;
  const Segment first = RandomSegment(written);
  SegmentWriter writer(SyntheticHeader(first.end()));
  AddSample(writer, {.time = first.end(), .offsets = {77}});
  writer.Seal(first.end() + 1);
  std::vector<uint64_t> expected;
  expected.reserve(written.size() + 1);
  for (const Sample& sample : written) expected.push_back(sample.stack);
  expected.push_back(77);

  Window window = WindowOver({first, writer.sealed()});
  int loads = 0;
  for (SegmentRef& ref : window.segments) {
    ref.load = [&loads, load = ref.load] { return ++loads, load(); };
  }
  const size_t both =
      Must(SegmentReader::Open(first)).bytes() + Must(SegmentReader::Open(writer.sealed())).bytes();
  for (const auto& [room, expected_loads] : {std::pair(both, 2), {both - 1, 3}, {0, 4}}) {
    KeptSegments kept{.room = room};
    loads = 0;
    for (int reading = 0; reading < 2; ++reading) {
      Leaves leaves;
      ASSERT_TRUE(ReadSamples(window, {}, leaves, &kept).ok());
      EXPECT_EQ(leaves.offsets, expected);
    }
    EXPECT_EQ(loads, expected_loads) << "with room for " << room;
  }
}

class Rolling : public testing::Test {
 protected:
  // Each sample has a stack of its own, which is the worst case for memory.
  void Record(RollingBuffer& buffer, Nanos duration, const std::function<void()>& check = [] {}) {
    const auto process = std::make_shared<Process>();
    const Thread thread{1, 7, "app", process};
    const Cgroup cgroup{1, "/"};
    for (const Nanos end = now_ + duration; now_ < end;) {
      for (int i = 0; i < 20; ++i, now_ += 5 * kMillisecond) {
        const LiveFrame frame{nullptr, random_()};
        ASSERT_TRUE(buffer.Add(LiveSample{now_, 1, 0, 0, &thread, &cgroup, {&frame, 1}}));
      }
      buffer.Advance(now_, now_);
      check();
    }
    buffer.Publish(now_);
  }

  std::mt19937_64 random_{1};
  Nanos now_ = kStart;
};

TEST_F(Rolling, StaysWithinItsMemory) {
  RollingBuffer buffer({.memory = 128 * kKiB}, nullptr);
  buffer.StartSegment(SyntheticHeader(kStart));
  Record(buffer, 100 * kSecond,
         [&] { ASSERT_LE(buffer.usage().bytes + buffer.usage().index_bytes, 128 * kKiB); });
  EXPECT_GT(buffer.usage().oldest, kStart);
  EXPECT_GT(buffer.usage().bytes, 64 * kKiB);
}

TEST_F(Rolling, ASegmentInheritsTablesOnlyWhileTheyAreNeeded) {
  RollingBuffer buffer({}, nullptr);
  buffer.StartSegment(SyntheticHeader(kStart));
  Record(buffer, 100 * kSecond);
  const uint64_t grown = buffer.usage().index_bytes;
  const auto start_next = [&] {
    buffer.StartSegment(SyntheticHeader(now_));
    Record(buffer, kSecond);
    return buffer.usage().index_bytes;
  };
  EXPECT_GT(start_next(), grown / 2);
  EXPECT_LT(start_next(), grown / 10);
}

TEST_F(Rolling, TheSmallestBufferKeepsRepeatedStacksInOneSegment) {
  RollingBuffer buffer({.memory = kMiB}, nullptr);
  buffer.StartSegment(SyntheticHeader(kStart));
  const Thread thread{1, 7, "app", std::make_shared<Process>()};
  const Cgroup cgroup{1, "/"};
  const std::vector<LiveFrame> frames(40, {nullptr, 0x1000});
  for (; now_ < kStart + 20 * kSecond; now_ += 10 * kMillisecond) {
    ASSERT_TRUE(buffer.Add(LiveSample{now_, 1, 0, 0, &thread, &cgroup, frames}));
    buffer.Advance(now_, now_ + 1);
  }
  buffer.Publish(now_);
  EXPECT_EQ(buffer.usage().samples, 2000);
  EXPECT_EQ(buffer.usage().segments, 1);
}

TEST_F(Rolling, TheWaitsThatASegmentStartsWithLeaveRoomForSamples) {
  const auto process = std::make_shared<Process>();
  const auto cgroup = std::make_shared<Cgroup>(Cgroup{1, "/"});
  for (int threads = 200; threads < 1200; threads += threads / 16) {
    int ended = 0;
    RollingBuffer buffer({.memory = kMiB},
                         [&](const auto&, const auto&, bool last) { ended += last; });
    buffer.StartSegment(SyntheticHeader(now_));
    for (int tid = 10; tid < 10 + threads; ++tid) {
      // Deep stacks of few functions put most of the bytes into one table.
      std::vector<LiveFrame> frames(40);
      for (LiveFrame& frame : frames) frame = {nullptr, random_() % 8};
      const auto wait = std::make_shared<LiveWait>(LiveWait{.tid = tid, .begin = now_});
      wait->thread = std::make_shared<Thread>(Thread{static_cast<uint64_t>(tid), tid, "", process});
      wait->cgroup = cgroup;
      wait->stack = std::make_shared<HeldStack>(frames);
      buffer.BeginWait(wait);
    }
    buffer.StartSegment(SyntheticHeader(++now_));
    Record(buffer, kSecond);
    EXPECT_EQ(ended, 1) << "only the first segment may end, with " << threads << " threads";
  }
}

TEST_F(Rolling, HoldsItsMaxAgeAndDeclaresTheRest) {
  RollingBuffer buffer({.max_age = 8 * kSecond}, nullptr);
  buffer.StartSegment(SyntheticHeader(kStart));
  Record(buffer, 5 * kSecond);
  const Timeline timeline("boot-a", {&buffer});
  const Window pinned = Must(timeline.Open("boot-a", kStart, now_));
  Record(buffer, 15 * kSecond);
  const Nanos oldest = buffer.usage().oldest;
  EXPECT_LE(oldest, now_ - 8 * kSecond);
  EXPECT_GE(oldest, now_ - 9 * kSecond);
  EXPECT_TRUE(Must(ReadFacts(pinned)).holes.empty());

  const Window window = Must(timeline.Open({.last = kMinute}, {now_, 0}));
  EXPECT_EQ(Must(ReadFacts(window)).holes,
            (std::vector<Hole>{{HoleCause::kNotRecording, now_ - kMinute, kStart},
                               {HoleCause::kEvicted, kStart, oldest}}));
  EXPECT_TRUE(Complains(timeline.Open("boot-a", kStart, kStart + kSecond), "no longer held"));
}

TEST_F(Rolling, WallTimesOnBothSidesOfAClockStepAreFound) {
  RollingBuffer buffer({}, nullptr);
  SegmentHeader header = SyntheticHeader(kStart);
  const Nanos offset = header.wall_offset;
  buffer.StartSegment(header);
  Record(buffer, 5 * kSecond);
  header.begin = now_;
  header.wall_offset += kHour;
  buffer.StartSegment(header);
  Record(buffer, 5 * kSecond);
  for (const auto& [begin, its_offset] :
       {std::pair(kStart + kSecond, offset), std::pair(kStart + 7 * kSecond, offset + kHour)}) {
    const Window window = Must(
        Timeline("boot-a", {&buffer})
            .Open({.wall_since = begin + its_offset, .wall_until = begin + its_offset + kSecond},
                  {now_, now_ + offset + kHour}));
    EXPECT_EQ(std::tuple(window.begin, window.end, window.wall_offset),
              std::tuple(begin, begin + kSecond, its_offset));
  }
}

bool Passes(const Filter& filter, const std::string& cgroup) {
  const Dictionary dictionary{.processes = {{}}, .cgroups = {{{1, cgroup}}}};
  return filter.Matches(StoredThread{}, dictionary);
}

TEST(Filter, KnowsEachRuntimesContainerPaths) {
  const std::string id = "abc123" + std::string(58, '0');
  for (const std::string& path :
       {"/docker/" + id, "/system.slice/docker-" + id + ".scope",
        "/kubepods.slice/kubepods-pod1.slice/cri-containerd-" + id + ".scope",
        "/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:" + id,
        "/kubepods/pod1/crio-" + id, "/machine.slice/libpod-" + id + ".scope/container"}) {
    EXPECT_TRUE(Passes({.containers = {"abc1"}}, path)) << path;
    EXPECT_FALSE(Passes({.containers = {"bc1"}}, path)) << path;
  }
  EXPECT_FALSE(Passes({.containers = {"abc1"}}, "/machine.slice/libpod-conmon-" + id + ".scope"));
}

TEST(Filter, CgroupsAndUnitsMatchWholeComponents) {
  EXPECT_TRUE(Passes({.cgroups = {"/a/b"}}, "/a/b/c"));
  EXPECT_FALSE(Passes({.cgroups = {"/a/b"}}, "/a/bc"));
  EXPECT_TRUE(Passes({.units = {"api"}}, "/system.slice/api.service/worker"));
  EXPECT_FALSE(Passes({.units = {"api"}}, "/system.slice/old-api.service"));
}

}  // namespace
}  // namespace profd::test
