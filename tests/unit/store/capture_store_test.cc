// The captures on disk, with a clock of the test's own.
#include "daemon/keep/captures/capture_store.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "lib/base/shortage.h"
#include "support/paths.h"
#include "support/recording.h"
#include "unit/store/inspect.h"
#include "unit/store/shortage.h"

namespace profd::test {
namespace {

namespace fs = std::filesystem;
using Ids = std::vector<std::string>;

constexpr Nanos kWall = 1'700'000'000 * kSecond;
constexpr uint64_t kTableBytes = 64 * kKiB;

class CaptureStoreTest : public testing::Test {
 protected:
  CaptureStoreTest() { Restart(); }

  // The monotonic clock then reads `now`.
  void Restart(Nanos now = kMinute) {
    store_.reset();
    now_ = now;
    store_.emplace(dir_.path(), disk_, config_, [this] { return now_; });
  }

  std::string Keep(Nanos wall = kWall, CaptureState state = CaptureState::kComplete) {
    SegmentWriter writer(SyntheticHeader(kSecond));
    AddSample(writer, {.time = kSecond});
    writer.Seal(2 * kSecond);
    const CaptureStore::Draft draft = Must(store_->Begin({.created = {++now_, wall}})).draft;
    CaptureFiles files = store_->FilesOf(draft->capture.id);
    Must(disk_.MakeDirectory(files.symbols_directory()));
    fs::create_hard_link(table_, files.symbols_directory() + "/any-name");
    Must(files.CopySegments(WindowOver({writer.sealed()}), *draft,
                            [](uint64_t) { return Status(); }));
    draft->capture.state = state;
    Must(files.Measure(*draft));
    Must(store_->Commit(draft));
    return draft->capture.id;
  }

  // For the table and so many captures. It is measured, since the size of a folder varies.
  void MakeRoomFor(int captures) {
    const std::string id = Keep();
    config_.disk = kTableBytes + captures * (UsedBelow(dir_ / "captures") - kTableBytes);
    Must(store_->Remove(id));
    store_->Reconfigure(config_);
  }

  Ids KeptAfter(Nanos running) {
    now_ += running;
    EXPECT_TRUE(store_->Tidy());
    Ids ids;
    store_->ForEach([&](const Capture& capture) { ids.push_back(capture.id); });
    return ids;
  }

  TempDir dir_;
  const std::string table_ = dir_.Write("table", std::string(kTableBytes, 's'));
  const std::string ledger_ = dir_ / "captures.ages";
  Disk disk_;
  CapturesConfig config_;
  Nanos now_ = 0;
  std::optional<CaptureStore> store_;
};

TEST_F(CaptureStoreTest, NeitherDowntimeNorTheWallClockExpiresOne) {
  const Ids ids = {Keep(kMinute), Keep(kWall), Keep(WallNow() + 400 * kDay)};
  for (const Nanos now : {400 * kDay, kSecond}) {
    Restart(now);
    EXPECT_EQ(KeptAfter(kDay), ids);
  }
}

TEST_F(CaptureStoreTest, KeepsThePartsOfBlocksThatItDoesNotKnow) {
  SegmentWriter writer(SyntheticHeader(kSecond));
  Segment segment{writer.sealed().header};
  for (const Nanos begin : {kSecond, 2 * kSecond}) {
    AddSample(writer, {.time = begin});
    Block block = *writer.Seal(begin + kSecond);
    block.parts.push_back({PartTag{77}, "from a later profd"});
    segment.blocks.push_back(std::make_shared<Block>(block));
  }
  Window window = WindowOver({segment});
  window.begin = 2 * kSecond;
  const CaptureStore::Draft draft = Must(store_->Begin({.created = {now_, kWall}})).draft;
  CaptureFiles files = store_->FilesOf(draft->capture.id);
  Must(disk_.MakeDirectory(files.symbols_directory()));
  Must(files.CopySegments(window, *draft, [](uint64_t) { return Status(); }));
  const Segment kept = Must(files.WindowOf(*draft).segments.at(0).load());
  ASSERT_EQ(kept.blocks.size(), 2);
  for (const auto& block : kept.blocks) EXPECT_EQ(block->Part(PartTag{77}), "from a later profd");
}

TEST_F(CaptureStoreTest, AgeAddsUpOverRestarts) {
  const std::string first = Keep();
  now_ += kDay;
  const std::string second = Keep(kWall + 1);
  for (int boot = 0; boot < 4; ++boot) {
    Restart();
    EXPECT_EQ(KeptAfter(7 * kDay), (Ids{first, second}));
  }
  EXPECT_EQ(KeptAfter(kDay + kHour), Ids{second});
  EXPECT_EQ(KeptAfter(kDay), Ids{});
  store_.reset();
  EXPECT_FALSE(fs::exists(ledger_));
}

TEST_F(CaptureStoreTest, AgeAddsUpOverKills) {
  config_.max_age = 10 * kMinute;
  const std::string id = Keep();
  int runs = 0;
  for (Restart(); !KeptAfter(0).empty() && runs < 100; ++runs) {
    for (int second = 0; second < 30; ++second, now_ += kSecond) store_->SaveAgesIfDue();
    const std::string saved = Must(ReadFile(ledger_));
    store_.reset();
    dir_.Write("captures.ages", saved);
    Restart();
  }
  EXPECT_GE(runs, 20);
  EXPECT_LE(runs, 40);
}

TEST_F(CaptureStoreTest, AgeStartsWhenOneIsNoLongerPending) {
  const std::string id = Keep(kWall, CaptureState::kPending);
  EXPECT_EQ(KeptAfter(40 * kDay), Ids{id});
  {
    const CaptureStore::Draft draft = store_->Edit(id);
    draft->capture.state = CaptureState::kComplete;
    Must(store_->Commit(draft));
  }
  EXPECT_EQ(KeptAfter(30 * kDay), Ids{id});
  EXPECT_EQ(KeptAfter(1), Ids{});
}

TEST_F(CaptureStoreTest, ADamagedLedgerStartsAgesAgain) {
  const std::string id = Keep();
  now_ += 29 * kDay;
  store_.reset();
  Overwrite(ledger_, 25, "damage");
  Restart();
  now_ += 29 * kDay;
  Restart();
  EXPECT_EQ(KeptAfter(kDay), Ids{id});
  EXPECT_EQ(KeptAfter(1), Ids{});
}

TEST_F(CaptureStoreTest, ANewerLedgerIsLeftAlone) {
  const std::string newer = Preamble({kAgesFormat.magic, kAgesFormat.version + 1});
  dir_.Write("captures.ages", newer);
  Restart();
  Keep();
  store_.reset();
  EXPECT_EQ(Must(ReadFile(ledger_)), newer);
}

TEST_F(CaptureStoreTest, AClockThatWasBehindDoesNotMakeOneTheFirstToGo) {
  MakeRoomFor(2);
  Keep(kWall);
  const std::string behind = Keep(kMinute);
  Restart();
  const std::string last = Keep(kWall + kHour);
  EXPECT_EQ(KeptAfter(0), (Ids{behind, last}));
}

TEST_F(CaptureStoreTest, EvictionComesAtTheLimitOfRealUse) {
  MakeRoomFor(10);
  for (size_t made = 1; made <= 12; ++made) {
    if (made % 4 == 1) Restart();
    Keep();
    EXPECT_EQ(KeptAfter(0).size(), std::min<size_t>(made, 10));
  }
}

// Fails each open of a start in turn.
TEST_F(CaptureStoreTest, AShortageAtStartLosesNothing) {
  MakeRoomFor(3);
  const std::string salvaged = Keep();
  const std::string sound = Keep(kWall + kHour);
  now_ += 29 * kDay;
  store_.reset();
  Overwrite(dir_ / ("captures/" + salvaged + "/capture"), 30, "damage");
  const auto before = FilesBelow(dir_.path());
  int nth = 0;
  for (;; ++nth) {
    SCOPED_TRACE(nth);
    store_.reset();
    const Shortage shortage(dir_.path(), nth);
    Restart();
    if (!shortage.struck()) break;
    EXPECT_TRUE(IsShortage(store_->Find(sound).error()));
    EXPECT_TRUE(Contains(store_->warnings().at(0), "Too many open files"));
    EXPECT_EQ(KeptAfter(0), (Ids{salvaged, sound}));
    EXPECT_EQ(Must(store_->Find(salvaged)).record.capture.samples, 1);
    EXPECT_EQ(store_->warnings(), Ids{});
    store_.reset();
    EXPECT_EQ(FilesBelow(dir_.path()), before);
  }
  EXPECT_GE(nth, 10);
  EXPECT_EQ(KeptAfter(kDay + 1), Ids{});
}

TEST_F(CaptureStoreTest, OnesOfTheFirstFormatGetTheirWholeAge) {
  fs::copy(SourcePath("tests/fixtures/state-v1/captures"), dir_ / "captures",
           fs::copy_options::recursive);
  const auto before = FilesBelow(dir_ / "captures");
  Restart(400 * kDay);
  EXPECT_EQ(KeptAfter(30 * kDay).size(), 2);
  const Capture capture = Must(store_->Find("20170714-014140-000001")).record.capture;
  EXPECT_EQ(capture.details.note, "slow replies");
  EXPECT_EQ(capture.details.filter.cpus, std::vector{0});
  EXPECT_EQ(capture.command.message, "exit status 1");
  EXPECT_EQ(FilesBelow(dir_ / "captures"), before);
  EXPECT_EQ(KeptAfter(1), Ids{"20170714-014140-000002"});  // It is pending.
}

}  // namespace
}  // namespace profd::test
