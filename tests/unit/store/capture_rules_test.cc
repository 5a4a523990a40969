// The parts of captures that need no disk.
#include <gtest/gtest.h>

#include <deque>
#include <random>
#include <set>

#include "daemon/keep/captures/capture_record.h"
#include "daemon/keep/captures/capture_retention.h"
#include "daemon/keep/captures/capture_usage.h"
#include "lib/base/bytes.h"
#include "lib/recording/narrow_filter.h"
#include "support/check.h"

namespace profd::test {
namespace {

using Ids = std::vector<std::string>;

class RetentionTest : public testing::Test {
 protected:
  // An ID that starts with "m" is a person's. Otherwise its first letter names its trigger.
  Capture& Add(const std::string& id, uint64_t bytes, const std::vector<StoredFile>& tables = {}) {
    Capture& capture = captures_.emplace_back(Capture{.id = id, .state = CaptureState::kComplete});
    if (id[0] != 'm')
      capture.details = {.cause = CaptureCause::kTrigger, .trigger = id.substr(0, 1)};
    capture.created.monotonic = static_cast<Nanos>(captures_.size());
    capture.bytes = bytes + FootprintOf(tables);
    capture.symbol_files = std::make_shared<const std::vector<StoredFile>>(tables);
    input_.captures.push_back(&capture);
    return capture;
  }

  Ids Evicted() const {
    Ids ids;
    for (const Eviction& eviction : ChooseEvictions(input_, &captures_.back())) {
      ids.push_back(eviction.capture->id);
    }
    return ids;
  }

  std::deque<Capture> captures_;
  RetentionInput input_{.config = {.disk = 100}, .age_of = [](const Capture& capture) {
                          return kHour - capture.created.monotonic;
                        }};
};

TEST_F(RetentionTest, TheNoisiestTriggerPaysAndNeverAPerson) {
  Add("m1", 50);
  Add("o1", 20);
  for (const char* id : {"c1", "c2", "c3", "c4"}) Add(id, 10);
  EXPECT_EQ(Evicted(), Ids{"c1"});
  EXPECT_EQ(RoomFor(Add("c5", 500), input_), 50);
  EXPECT_EQ(Evicted(), (Ids{"c1", "c2", "c3", "c4", "o1"}));
}

TEST_F(RetentionTest, APersonsCaptureEvictsAnothersOnlyAsALastResort) {
  Add("m1", 40);
  Add("c1", 30);
  EXPECT_EQ(RoomFor(Add("m2", 40), input_), 100);
  EXPECT_EQ(Evicted(), Ids{"c1"});
  Add("m3", 40);
  EXPECT_EQ(Evicted(), (Ids{"m1", "c1"}));
}

TEST_F(RetentionTest, PendingOnesStayAndUndeliveredOnesGoLast) {
  Add("c1", 30).state = CaptureState::kPending;
  Add("c2", 30).command.state = CommandState::kPending;
  Add("c3", 30);
  Add("c4", 30);
  EXPECT_EQ(Evicted(), Ids{"c3"});
  input_.config.disk = 0;
  EXPECT_EQ(Evicted(), Ids{});
}

TEST_F(RetentionTest, ASharedTableCountsOnce) {
  const StoredFile table{.inode = 1, .footprint = 60};
  for (const char* id : {"m1", "c1", "m2", "c2"}) Add(id, 10, {table});
  EXPECT_EQ(Evicted(), Ids{});
  EXPECT_EQ(RoomFor(Add("c3", 10, {table}), input_), 80);
  EXPECT_EQ(Evicted(), Ids{"c1"});
}

TEST_F(RetentionTest, ATableIsFreedOnlyWithItsLastLink) {
  for (const char* id : {"m1", "m2"}) Add(id, 5, {{.inode = 1, .footprint = 50}});
  Add("m3", 5);
  Add("m4", 5, {{.inode = 2, .footprint = 50}});
  EXPECT_EQ(Evicted(), (Ids{"m1", "m2"}));
}

TEST_F(RetentionTest, ListedSizesAddUpToTheDistinctFiles) {
  std::mt19937 random(14);
  std::set<uint64_t> linked;
  uint64_t expected = 0;
  for (int i = 0; i < 50; ++i) {
    std::vector<StoredFile> tables;
    for (uint64_t inode = 1; inode < 20; ++inode) {
      if (random() % 4 != 0) continue;
      tables.push_back({.inode = inode, .footprint = 101 * inode});
      if (linked.insert(inode).second) expected += 101 * inode;
    }
    Add("m" + std::to_string(i), 7, tables);
    expected += 7;

    std::vector<Capture> listed(captures_.begin(), captures_.end());
    CaptureUsage::ShareOut(listed);
    uint64_t sum = 0;
    for (const Capture& capture : listed) sum += capture.bytes;
    EXPECT_EQ(sum, expected);
  }
}

TEST_F(RetentionTest, TheirNumberIsBounded) {
  for (size_t i = 0; i <= kMaxCaptures; ++i) Add("c" + std::to_string(i), 0);
  EXPECT_EQ(Evicted(), Ids{"c0"});
}

TEST(CaptureRecordTest, ItComesBackAndAnyDamageIsNoticed) {
  CaptureRecord record{{.id = NewCaptureId(1'772'375'530 * kSecond),
                        .details = {.filter = {.pids = {7}, .comms = {"a\xff"}},
                                    .labels = {{"k", "v"}},
                                    .note = "why"},
                        .begin = -5,
                        .holes = {{HoleCause::kDamaged, 1, 2}},
                        .command = {CommandState::kFailed, 4, "exit status 1"}},
                       {{1, 2, 2, 3, 4, 5}}};
  EXPECT_TRUE(record.capture.id.starts_with("20260301-143210-"));
  EXPECT_TRUE(IsCaptureId(record.capture.id));
  std::string bytes = EncodeCapture(record);
  const CaptureRecord decoded = Must(DecodeCapture(bytes));
  EXPECT_EQ(EncodeCapture(decoded), bytes);
  EXPECT_EQ(decoded.capture.details.filter.comms, Ids{"a\xff"});
  EXPECT_EQ(decoded.capture.begin, -5);
  for (size_t i = 0; i < bytes.size(); ++i) {
    EXPECT_EQ(DecodeCapture(bytes.substr(0, i)).error().code, Code::kDataLoss);
    bytes[i] ^= 2;
    EXPECT_EQ(DecodeCapture(bytes).error().code, Code::kDataLoss);
    bytes[i] ^= 2;
  }
}

TEST(CaptureRecordTest, ItKeepsTheFiltersOfThreadsUsersAndStacks) {
  const Filter filter{.tids = {8}, .users = {"www"}, .functions = {"parse*"}, .no_kernel = true};
  const CaptureRecord decoded = Must(DecodeCapture(EncodeCapture({{.details = {filter}}})));
  EXPECT_EQ(FilterArguments(decoded.capture.details.filter),
            (Ids{"--tid", "8", "--user", "www", "--function", "parse*", "--no-kernel"}));
}

TEST(CaptureRecordTest, ItKeepsTheFilterOfPods) {
  const CaptureRecord decoded =
      Must(DecodeCapture(EncodeCapture({{.details = {{.pods = {"a/b"}}}}})));
  EXPECT_EQ(DescribeFilter(decoded.capture.details.filter), "--pod a/b");
}

std::string Field(uint64_t tag, std::string_view content) {
  std::string out;
  PutVarint(out, tag);
  PutString(out, content);
  return out;
}

TEST(CaptureRecordTest, UnknownFieldsAreSkippedAtEveryLevel) {
  const std::string end(1, 0);
  const std::string unknown = Field(900, "from a later profd");
  const std::string filter = unknown + Field(2, "\1\3app") + end;
  const std::string details = Field(1, filter) + unknown + Field(3, "\3why") + end;
  std::string bytes = Preamble(kCaptureFormat);
  PutFrame(bytes, unknown + Field(2, details) + Field(16, "\x0e") + end);
  const Capture capture = Must(DecodeCapture(bytes)).capture;
  EXPECT_EQ(capture.details.filter.comms, Ids{"app"});
  EXPECT_EQ(capture.details.note, "why");
  EXPECT_EQ(capture.samples, 7);
}

// It would charge shared tables in full, and so evict, and would call newer segments damaged.
TEST(CaptureRecordTest, AProfdOfTheFirstFormatLeavesItAlone) {
  const std::string record = EncodeCapture({});
  std::string_view bytes = record;
  EXPECT_TRUE(IsNewerFormat(TakePreamble(bytes, kFirstCaptureFormat).error()));
}

TEST(CaptureFilterTest, AReaderCanNarrowItButNotWidenIt) {
  const Filter kept{.pids = {1, 2}, .cgroups = {"/a"}};
  const Filter both = Must(NarrowFilter(kept, {.comms = {"x"}, .cgroups = {"/a/b"}}, "capture"));
  EXPECT_EQ(both.pids, kept.pids);
  EXPECT_EQ(both.comms, Ids{"x"});
  EXPECT_EQ(both.cgroups, Ids{"/a/b"});
  EXPECT_FALSE(NarrowFilter(kept, {.cgroups = {"/ab"}}, "capture").ok());
  EXPECT_EQ(NarrowFilter(kept, {.pids = {3}}, "capture").error().message,
            "this capture was kept with --pid 1 --pid 2, so it does not have --pid 3");
}

}  // namespace
}  // namespace profd::test
