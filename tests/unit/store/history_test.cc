#include "daemon/keep/history/history.h"

#include <gtest/gtest.h>
#include <sqlite3.h>

#include <algorithm>

#include "daemon/keep/history/catalog.h"
#include "daemon/keep/history/deletion_report.h"
#include "lib/base/shortage.h"
#include "lib/recording/segment_file.h"
#include "support/paths.h"
#include "support/recording.h"
#include "unit/store/faulty_disk.h"
#include "unit/store/inspect.h"
#include "unit/store/shortage.h"

namespace profd::test {
namespace {

constexpr Nanos kStart = 100 * kSecond;
constexpr Nanos kSpan = 3 * kSecond;
constexpr size_t kSamplesPerSegment = 30;
constexpr uint64_t kFootprint = 4096;  // Of one segment.

constexpr Nanos BeginOf(int index) { return kStart + index * kSpan; }

// Three blocks of a second.
Segment MakeSegment(int index, const std::string& boot_id = "boot-a", Nanos later = 0) {
  SegmentHeader header = SyntheticHeader(BeginOf(index), boot_id);
  header.run_started = kStart;
  header.wall_offset += later;
  SegmentWriter writer(header);
  for (Nanos time = header.begin; time < header.begin + kSpan;) {
    AddSample(writer, {.time = time});
    time += 100 * kMillisecond;
    if (time % kSecond == 0) writer.Seal(time);
  }
  return writer.sealed();
}

class HistoryTest : public testing::Test {
 protected:
  void Open(const std::string& state_dir = "") {
    history_.reset();
    history_ = History::Open(state_dir.empty() ? dir_.path() : state_dir, config_, options_);
  }

  void Add(const Segment& segment) {
    for (const auto& block : segment.blocks) {
      history_->Add(segment.header, block, block == segment.blocks.back());
    }
  }

  // Adds segments [first, last).
  Status Record(int first, int last) {
    for (int i = first; i < last; ++i) Add(MakeSegment(i));
    return history_->Sync();
  }

  Timeline timeline() const { return {options_.boot_id, {history_.get()}}; }
  Window Between(int first, int last) const {
    return Must(timeline().Open("boot-a", BeginOf(first), BeginOf(last)));
  }
  void ExpectWhole(int first, int last) const {
    EXPECT_EQ(SampleTimes(Between(first, last)).size(), (last - first) * kSamplesPerSegment);
    EXPECT_TRUE(Must(ReadFacts(Between(first, last))).holes.empty());
  }
  bool Becomes(HistoryState state) const {
    return Eventually([&] { return history_->GetStatus().state == state; });
  }
  std::string SegmentPath(int index) const {
    return std::next(FilesBelow(dir_.path(), ".seg").begin(), index)->first;
  }
  // The host dies, and boots with its wall clock `later` further on.
  void Reboot(const std::string& boot_id, Nanos later) {
    history_.reset();
    options_.boot_id = boot_id;
    wall_offset_ += now_ + later;
    now_ = kStart;
    Open();
    Must(history_->Sync());
  }
  uint64_t SegmentsAfter(Nanos running) {
    now_ += running;
    Must(history_->Sync());
    return history_->GetStatus().segments;
  }
  std::string catalog() const { return dir_ / "history/catalog.db"; }

  TempDir dir_;
  std::shared_ptr<FaultyDisk> disk_ = std::make_shared<FaultyDisk>();
  std::atomic<Nanos> now_ = BeginOf(10);
  std::atomic<Nanos> wall_offset_ = SyntheticHeader(0).wall_offset;
  HistoryConfig config_;
  HistoryOptions options_{.boot_id = "boot-a",
                          .disk = disk_,
                          .now = [this] { return Now{now_, now_ + wall_offset_}; },
                          .retry_interval = 10 * kMillisecond};
  std::unique_ptr<History> history_;
};

TEST_F(HistoryTest, ACleanStopLosesNothingAndLeavesPrivateFiles) {
  options_.disk = std::make_shared<Disk>();
  Open();
  for (int i = 0; i < 4; ++i) Add(MakeSegment(i));
  Open();
  ExpectWhole(0, 4);
  Must(history_->Sync());
  const HistoryStatus status = history_->GetStatus();
  EXPECT_EQ(status.state, HistoryState::kWriting);
  EXPECT_EQ(status.segments, 4);
  EXPECT_EQ(status.bytes, 4 * kFootprint);
  EXPECT_EQ(status.newest_wall - status.oldest_wall, 4 * kSpan);
  EXPECT_EQ(status.catalog_rebuilds_total, 0);
  EXPECT_EQ(ExposedBelow(dir_.path()), std::vector<std::string>());
}

TEST_F(HistoryTest, ABlockIsWrittenAndSyncedWithoutWaitingForItsSegment) {
  options_.sync_interval = 20 * kMillisecond;
  Open();
  const Segment segment = MakeSegment(0);
  history_->Add(segment.header, segment.blocks[0], false);
  ASSERT_TRUE(Eventually([&] { return history_->GetStatus().synced_wall != 0; }));
  const TempDir image;
  disk_->CopyAfterPowerCut(dir_.path(), image.path());
  Open(image.path());
  EXPECT_EQ(SampleTimes(Between(0, 1)).size(), 10);
}

TEST_F(HistoryTest, TheOldestGoesForSizeButNotFromUnderAReader) {
  config_.disk = 3 * kFootprint;
  Open();
  Must(Record(0, 2));
  std::optional<Window> reader = Between(0, 1);
  Must(Record(2, 6));
  EXPECT_EQ(history_->GetStatus().bytes, config_.disk);
  EXPECT_EQ(SampleTimes(*reader).size(), kSamplesPerSegment);
  EXPECT_EQ(Must(ReadFacts(Between(2, 6))).holes,
            (std::vector<Hole>{{HoleCause::kEvicted, BeginOf(2), BeginOf(3)}}));
  reader.reset();
  Must(history_->Sync());
  EXPECT_EQ(FilesBelow(dir_.path(), ".seg").size(), 3);
  EXPECT_GE(history_->GetStatus().projected_retention, 3 * kSpan);
  EXPECT_LT(history_->GetStatus().projected_retention, config_.max_age);
}

TEST_F(HistoryTest, AgeIsMeasuredOnTheMonotonicClockWithinABoot) {
  config_.max_age = kMinute;
  Open();
  wall_offset_ += 365 * kDay;
  Must(Record(0, 4));
  ExpectWhole(0, 4);
  now_ = BeginOf(2) + kMinute + 1;
  Must(history_->Sync());
  EXPECT_EQ(history_->Boots().at(0).begin, BeginOf(2));
}

TEST_F(HistoryTest, EachBootKeepsItsClockAndNoWindowSpansTwo) {
  Open();
  Must(Record(0, 2));
  history_.reset();
  options_.boot_id = "boot-b";
  now_ = BeginOf(1);
  wall_offset_ += kHour;
  Open();
  Add(MakeSegment(0, "boot-b", kHour));
  Must(history_->Sync());
  const Now now = options_.now();

  const Window before = Must(timeline().Open({.last = kSpan, .boot = -1}, now));
  EXPECT_EQ(before.boot_id, "boot-a");
  EXPECT_EQ(before.end, BeginOf(2));
  EXPECT_EQ(before.wall_offset, wall_offset_ - kHour);
  const auto both = timeline().Open({.wall_since = now.wall - 2 * kHour}, now);
  ASSERT_FALSE(both.ok());
  EXPECT_TRUE(Contains(both.error().message, "--boot -1")) << both.error().message;

  now_ += config_.max_age;
  Must(history_->Sync());
  EXPECT_EQ(history_->GetStatus().boots, 1);
}

TEST_F(HistoryTest, NoWallClockAtBootExpiresAnything) {
  Open();
  Must(Record(0, 3));
  int boots = 0;
  for (const Nanos later : {3 * kDay, 400 * kDay, -20000 * kDay, 19600 * kDay}) {
    Reboot("boot-" + std::to_string(++boots), later);
    ExpectWhole(0, 3);
  }
}

TEST_F(HistoryTest, AStepOfTheWallClockExpiresNothingOfAnEarlierBoot) {
  Open();
  Must(Record(0, 3));
  Reboot("boot-b", 0);
  wall_offset_ += 400 * kDay;
  EXPECT_EQ(SegmentsAfter(kMinute), 3);
}

TEST_F(HistoryTest, TheTimeThatTheDaemonWasStoppedIsNoAge) {
  Open();
  Must(Record(0, 3));
  history_.reset();
  now_ += 3 * kDay;
  Open();
  EXPECT_EQ(SegmentsAfter(23 * kHour), 3);
  EXPECT_EQ(SegmentsAfter(kHour), 0);
}

TEST_F(HistoryTest, AgeAddsUpOverRebootsThatWriteNoHistory) {
  Open();
  Must(Record(0, 3));
  config_.disk = 0;
  for (const char* boot : {"boot-b", "boot-c", "boot-d"}) {
    Reboot(boot, -kDay);
    EXPECT_EQ(SegmentsAfter(7 * kHour), 3);
  }
  Reboot("boot-e", -kDay);
  EXPECT_EQ(SegmentsAfter(2 * kHour), 3);
  EXPECT_EQ(SegmentsAfter(kHour), 0);
}

TEST_F(HistoryTest, WithoutItsLedgerAgeIsWhatWasRecordedSince) {
  Open();
  Must(Record(0, 3));
  Reboot("boot-b", 0);
  for (int i = 0; i < 2; ++i) Add(MakeSegment(i, "boot-b"));
  history_.reset();
  ASSERT_TRUE(std::filesystem::remove(dir_ / "history/ages"));
  config_.max_age = 3 * kSpan;
  Reboot("boot-c", 3 * kDay);
  EXPECT_EQ(SegmentsAfter(0), 4);
  EXPECT_EQ(SegmentsAfter(1), 3);
}

TEST(DeletionReportTest, ASteadyTrickleTakesALineAnHour) {
  DeletionReport report;
  std::vector<std::string> lines;
  for (Nanos now = 0; now < 3 * kHour; now += 2 * kMinute) {
    report.Add({.begin = now, .end = now + 2 * kMinute, .bytes = 1000}, "it was old");
    for (const std::string& line : report.TakeDue(now)) lines.push_back(line);
  }
  ASSERT_EQ(lines.size(), 3);
  EXPECT_TRUE(lines[0].starts_with("history: deleted 1 segment (")) << lines[0];
  EXPECT_TRUE(lines[1].starts_with("history: deleted 30 segments (")) << lines[1];
  EXPECT_TRUE(Contains(lines[1], "from 1970-01-01T00:02:00")) << lines[1];
  EXPECT_TRUE(Contains(lines[1], "to 1970-01-01T01:02:00")) << lines[1];
  EXPECT_TRUE(lines[1].ends_with(": it was old")) << lines[1];
  EXPECT_TRUE(Contains(report.TakeAll().at(0), "29 segments"));
}

TEST(DeletionReportTest, ANewReasonIsLoggedAtOnce) {
  DeletionReport report;
  report.Add({}, "it was old");
  ASSERT_EQ(report.TakeDue(0).size(), 1);
  report.Add({}, "it was old");
  report.Add({}, "the disk was full");
  const std::vector<std::string> lines = report.TakeDue(1);
  ASSERT_EQ(lines.size(), 1);
  EXPECT_TRUE(lines[0].ends_with("the disk was full"));
}

TEST_F(HistoryTest, AFileThatFailsAfterTheHolesWereReadIsAnError) {
  Open();
  Must(Record(0, 3));
  const std::string path = SegmentPath(1);
  const std::string sound = Must(ReadFile(path));
  const std::function<void()> mishaps[] = {
      [&] { std::filesystem::resize_file(path, sound.size() - 1); },
      [&] { Overwrite(path, 0, "damage"); },
      [&] { std::filesystem::remove(path); },
  };
  for (const auto& mishap : mishaps) {
    Overwrite(path, 0, sound);
    const Window window = Between(0, 3);
    ASSERT_TRUE(Must(ReadFacts(window)).holes.empty());
    mishap();
    EXPECT_EQ(TrySampleTimes(Window(window)).error().code, Code::kUnavailable);
  }
}

TEST_F(HistoryTest, AFileThatComesBackDuringAQueryStaysAHole) {
  Open();
  Must(Record(0, 3));
  const std::string path = SegmentPath(1);
  const std::string sound = Must(ReadFile(path));
  for (const size_t bytes : {size_t{0}, sound.size() - 1}) {
    std::filesystem::resize_file(path, bytes);
    const Window window = Between(0, 3);
    const size_t samples = SampleTimes(window).size();
    Overwrite(path, 0, sound);
    const Hole hole = Must(ReadFacts(window)).holes.at(0);
    EXPECT_EQ(samples, 3 * kSamplesPerSegment - (hole.end - hole.begin) / (100 * kMillisecond));
    EXPECT_EQ(SampleTimes(window).size(), samples);
    ExpectWhole(0, 3);
  }
}

TEST_F(HistoryTest, AShortageAtAnyPointOfAQueryIsAnErrorAndNoDamage) {
  Open();
  Must(Record(0, 3));
  for (int nth = 0; nth < 6; ++nth) {
    const Window window = Between(0, 3);
    const Shortage shortage(dir_.path(), nth);
    const Result<WindowFacts> facts = ReadFacts(window);
    EXPECT_TRUE(IsShortage(nth < 3 ? facts.error() : TrySampleTimes(window).error())) << nth;
    EXPECT_EQ(SampleTimes(window).size(), 3 * kSamplesPerSegment);
  }
  EXPECT_EQ(history_->GetStatus().damaged_segments_total, 0);
}

// Fails each open of a start and of a new segment in turn.
TEST_F(HistoryTest, AShortageCostsNoFileAndRebuildsNothing) {
  options_.disk = std::make_shared<Disk>();
  Open();
  Must(Record(0, 2));
  std::filesystem::copy_file(catalog(), dir_ / "behind");
  Must(Record(2, 4));
  history_.reset();
  std::filesystem::rename(dir_ / "behind", catalog());

  int nth = 0;
  for (bool struck = true; struck; ++nth) {
    SCOPED_TRACE(nth);
    const TempDir copy;
    std::filesystem::copy(dir_.path(), copy.path(), std::filesystem::copy_options::recursive);
    const auto before = FilesBelow(copy.path(), ".seg");
    {
      const Shortage shortage(copy.path(), nth);
      Open(copy.path());
      (void)Record(4, 5);
      struck = shortage.struck();
    }
    Must(history_->Sync());
    Must(Record(5, 6));
    ExpectWhole(0, 6);
    EXPECT_EQ(history_->GetStatus().damaged_segments_total, 0);
    EXPECT_EQ(history_->GetStatus().catalog_rebuilds_total, 0);
    history_.reset();
    EXPECT_TRUE(std::ranges::includes(FilesBelow(copy.path(), ".seg"), before));
    EXPECT_EQ(Must(ReadCatalog(copy / "history/catalog.db")).size(), 6);
  }
  EXPECT_GT(nth, 12);
}

TEST_F(HistoryTest, AFirstCatalogIsRaisedWithItsFirstNewRow) {
  constexpr size_t kVersionByte = 63;
  std::filesystem::copy(SourcePath("tests/fixtures/state-v1/history"), dir_ / "history");
  options_.boot_id = "boot-c";
  Open();
  EXPECT_EQ(SegmentsAfter(0), 3);
  EXPECT_EQ(Must(ReadFile(catalog())).at(kVersionByte), 1);
  Add(MakeSegment(0, "boot-c"));
  Must(history_->Sync());
  EXPECT_EQ(Must(ReadFile(catalog())).at(kVersionByte), 2);
  EXPECT_EQ(Must(ReadCatalog(catalog())).size(), 4);
  EXPECT_EQ(history_->GetStatus().catalog_rebuilds_total, 0);
}

TEST_F(HistoryTest, DamageAnywhereInAFileCostsOnlyThatSegment) {
  Open();
  Must(Record(0, 3));
  history_.reset();
  const std::string path = SegmentPath(1);
  const std::string sound = Must(ReadFile(path));
  for (size_t offset = 0; offset < sound.size(); ++offset) {
    SCOPED_TRACE(offset);
    Overwrite(path, offset, std::string(1, static_cast<char>(sound[offset] ^ 0x10)));
    if (offset % 40 == 9) std::filesystem::remove(catalog());
    Open();
    const std::vector<Hole> holes = Must(ReadFacts(Between(0, 3))).holes;
    ASSERT_EQ(holes.size(), 1);
    EXPECT_EQ(holes[0].cause, HoleCause::kDamaged);
    EXPECT_GE(holes[0].begin, BeginOf(1));
    EXPECT_EQ(holes[0].end, BeginOf(2));
    EXPECT_EQ(SampleTimes(Between(0, 3)).size(),
              3 * kSamplesPerSegment - (holes[0].end - holes[0].begin) / (100 * kMillisecond));
    EXPECT_EQ(history_->GetStatus().damaged_segments_total, 1);
    history_.reset();
    Overwrite(path, 0, sound);
  }
}

TEST_F(HistoryTest, ALostOrDamagedCatalogIsRebuilt) {
  Open();
  Must(Record(0, 3));
  const std::function<void()> mishaps[] = {
      [&] { std::filesystem::remove(catalog()); },
      [&] { std::filesystem::resize_file(catalog(), 1000); },
      [&] { Overwrite(catalog(), 0, std::string(200, 'x')); },
      [&] { Overwrite(catalog(), Must(ReadFile(catalog())).rfind("boot-a"), "boot-z"); },
  };
  for (const auto& mishap : mishaps) {
    history_.reset();
    mishap();
    for (const uint64_t rebuilds : {1, 0}) {
      Open();
      Must(history_->Sync());
      ExpectWhole(0, 3);
      EXPECT_EQ(history_->GetStatus().catalog_rebuilds_total, rebuilds);
    }
  }
}

TEST_F(HistoryTest, ACatalogThatSomeoneIsReadingIsUpdatedLater) {
  Open();
  Must(Record(0, 2));
  sqlite3* reader = nullptr;
  ASSERT_EQ(sqlite3_open(catalog().c_str(), &reader), SQLITE_OK);
  EXPECT_EQ(sqlite3_exec(reader, "BEGIN; SELECT * FROM segments", nullptr, nullptr, nullptr),
            SQLITE_OK);
  Must(Record(2, 4));
  sqlite3_close(reader);
  EXPECT_EQ(Must(ReadCatalog(catalog())).size(), 2);
  Must(Record(4, 5));
  EXPECT_EQ(Must(ReadCatalog(catalog())).size(), 5);
  EXPECT_EQ(history_->GetStatus().catalog_rebuilds_total, 0);
}

TEST_F(HistoryTest, ANewerFormatIsRefusedAndLeftUntouched) {
  Open();
  Must(Record(0, 3));
  history_.reset();
  const auto expect_refusal = [&] {
    const auto before = FilesBelow(dir_.path());
    config_.disk = kFootprint;
    Open();
    EXPECT_FALSE(Record(3, 5).ok());
    EXPECT_EQ(history_->GetStatus().state, HistoryState::kRefused);
    EXPECT_TRUE(Contains(history_->GetStatus().problem, "a newer profd"));
    history_.reset();
    EXPECT_EQ(FilesBelow(dir_.path()), before);
  };
  Overwrite(catalog(), 63, "\x03");
  expect_refusal();
  std::filesystem::remove(catalog());
  Overwrite(SegmentPath(1), 0, Preamble({kSegmentFormat.magic, kSegmentFormat.version + 1}));
  expect_refusal();
}

TEST_F(HistoryTest, AFailingDiskDegradesThenCatchesUpByItself) {
  Open();
  int next = 0;
  for (const int number : {ENOSPC, EROFS, EIO}) {
    disk_->FailAt(0, true, number);
    Add(MakeSegment(next++));
    ASSERT_TRUE(Becomes(HistoryState::kDegraded));
    EXPECT_TRUE(Contains(history_->GetStatus().problem, SystemError("", number).message));
    Add(MakeSegment(next++));
    disk_->Heal();
    ASSERT_TRUE(Becomes(HistoryState::kWriting));
    EXPECT_EQ(history_->GetStatus().problem, "");
  }
  Open();
  ExpectWhole(0, next);
}

TEST_F(HistoryTest, AStalledDiskBlocksNobodyAndCostsBoundedMemory) {
  options_.slow_after = 50 * kMillisecond;
  options_.queue_bytes = 4 * kKiB;
  Open();
  Must(Record(0, 1));
  disk_->stalled = true;
  for (int i = 1; i < 30; ++i) Add(MakeSegment(i));
  EXPECT_TRUE(Becomes(HistoryState::kDegraded));
  const HistoryStatus status = history_->GetStatus();
  ExpectWhole(0, 1);
  ExpectWhole(28, 30);  // From the queue.
  disk_->stalled = false;
  EXPECT_TRUE(Contains(status.problem, "slow"));
  EXPECT_LE(status.queued_bytes, options_.queue_bytes);
  EXPECT_GT(status.dropped_blocks_total, 0);
  Must(history_->Sync());
  ExpectWhole(28, 30);
  EXPECT_EQ(Must(ReadFacts(Between(0, 30))).holes.at(0).cause, HoleCause::kEvicted);
}

TEST_F(HistoryTest, ItRotatesOnASmallFilesystemAndSurvivesAnotherFillingIt) {
  constexpr uint64_t kTotal = 400 * kFootprint;  // Of which 20 are the host's.
  disk_->SetCapacity(dir_.path(), kTotal, 366 * kFootprint);
  Open();
  Must(Record(0, 1));
  Must(Record(1, 30));
  EXPECT_EQ(TreeFootprint(dir_.path()), 14 * kFootprint);
  ExpectWhole(20, 30);

  disk_->SetCapacity(dir_.path(), kTotal, kTotal);
  EXPECT_FALSE(Record(30, 31).ok());
  EXPECT_TRUE(Contains(history_->GetStatus().problem, "is full"));
  ExpectWhole(20, 30);
  disk_->SetCapacity(dir_.path(), kTotal);
  ASSERT_TRUE(Becomes(HistoryState::kWriting));
  ExpectWhole(20, 31);
}

TEST_F(HistoryTest, ItCanBeTurnedOffAndOn) {
  config_.disk = 0;
  Open();
  Must(Record(0, 2));
  EXPECT_EQ(history_->GetStatus().state, HistoryState::kOff);
  EXPECT_TRUE(std::filesystem::is_empty(dir_.path()));
  history_->Reconfigure({});
  Must(Record(2, 3));
  ExpectWhole(2, 3);
  history_->Reconfigure(config_);
  Must(Record(3, 4));
  EXPECT_EQ(FilesBelow(dir_.path(), ".seg").size(), 1);
}

TEST_F(HistoryTest, TurningItOffDeletesNothingBeforeItsTime) {
  Open();
  Must(Record(0, 2));
  config_ = {.max_age = 0};
  history_->Reconfigure(config_);
  now_ += 2 * kDay;
  Must(history_->Sync());
  ExpectWhole(0, 2);
  EXPECT_NE(history_->GetStatus().problem.find(dir_ / "history"), std::string::npos);

  config_ = {.disk = 0, .max_age = 3 * kDay};
  Open();
  Must(history_->Sync());
  ExpectWhole(0, 2);
  EXPECT_EQ(history_->GetStatus().problem, "");
  now_ += 2 * kDay;
  Must(history_->Sync());
  EXPECT_TRUE(FilesBelow(dir_.path(), ".seg").empty());
}

TEST_F(HistoryTest, ASegmentStaysWholeIfItIsOffForPartOfIt) {
  Open();
  const Segment segment = MakeSegment(0);
  for (size_t i = 0; i < 3; ++i) {
    history_->Reconfigure({.disk = i == 1 ? 0 : kGiB});
    history_->Add(segment.header, segment.blocks[i], i == 2);
    Must(history_->Sync());
  }
  Open();
  ExpectWhole(0, 1);
  EXPECT_EQ(FilesBelow(dir_.path(), ".seg").size(), 1);
}

TEST_F(HistoryTest, ItGoesOnAfterItsDirectoryIsDeleted) {
  Open();
  const Segment segment = MakeSegment(0);
  history_->Add(segment.header, segment.blocks[0], false);
  Must(history_->Sync());
  std::filesystem::remove_all(dir_ / "history");
  history_->Add(segment.header, segment.blocks[1], false);
  history_->Add(segment.header, segment.blocks[2], true);
  Must(Record(1, 2));
  Open();
  ExpectWhole(0, 2);
}

// Fails each open, write, sync and removal in turn, once and for good. What Sync acknowledged must
// be there after a power cut and after a kill.
TEST_F(HistoryTest, NoFaultLosesWhatWasAcknowledged) {
  constexpr int kSegments = 4;
  constexpr int kKept = 3;
  config_.disk = kKept * kFootprint;
  options_.retry_interval = kHour;
  int runs = 0;
  for (const bool lasting : {false, true}) {
    for (int nth = 0;; ++nth, ++runs) {
      SCOPED_TRACE(testing::Message() << "fault " << nth << (lasting ? ", lasting" : ""));
      const TempDir live;
      const TempDir cut;
      const TempDir killed;
      const auto disk = std::make_shared<FaultyDisk>();
      options_.disk = disk;
      disk->FailAt(nth, lasting);
      Open(live.path());
      Nanos acknowledged = kStart;
      for (int i = 0; i < kSegments; ++i) {
        const Segment segment = MakeSegment(i);
        for (const auto& block : segment.blocks) {
          history_->Add(segment.header, block, block == segment.blocks.back());
          if (history_->Sync().ok()) acknowledged = block->end;
        }
      }
      if (disk->faults() == 0) break;
      disk->CopyAfterPowerCut(live.path(), cut.path());
      std::filesystem::copy(live.path(), killed.path(), std::filesystem::copy_options::recursive);

      disk->Heal();
      Must(history_->Sync());
      ExpectWhole(kSegments - kKept, kSegments);

      options_.disk = std::make_shared<FaultyDisk>();
      // The oldest segment may have made way for the fourth.
      const Nanos from = acknowledged >= BeginOf(kKept) ? BeginOf(1) : kStart;
      for (const TempDir* image : {&cut, &killed}) {
        Open(image->path());
        if (acknowledged > from) {
          const Window window = Must(timeline().Open("boot-a", from, acknowledged));
          EXPECT_EQ(SampleTimes(window).size(), (acknowledged - from) / (100 * kMillisecond));
        }
        Must(Record(kSegments, kSegments + 1));
        ExpectWhole(kSegments, kSegments + 1);
        history_.reset();
      }
    }
    history_.reset();
  }
  EXPECT_GT(runs, 60);
}

}  // namespace
}  // namespace profd::test
