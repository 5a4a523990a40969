// The parts of captures that need no disk.
#include <gtest/gtest.h>

#include <deque>

#include "store/capture_filter.h"
#include "store/capture_record.h"
#include "store/capture_retention.h"
#include "support/check.h"

namespace profd::test {
namespace {

using Ids = std::vector<std::string>;

class RetentionTest : public testing::Test {
 protected:
  // An ID that starts with "m" is a person's. Otherwise its first letter names its trigger.
  Capture& Add(const std::string& id, uint64_t bytes) {
    Capture& capture = captures_.emplace_back(Capture{.id = id, .state = CaptureState::kComplete});
    if (id[0] != 'm')
      capture.details = {.cause = CaptureCause::kTrigger, .trigger = id.substr(0, 1)};
    capture.created_boot_id = "boot";
    capture.created.wall = input_.now.wall + static_cast<Nanos>(captures_.size());
    capture.bytes = bytes;
    input_.captures.push_back(&capture);
    return capture;
  }

  Ids Evicted() const {
    Ids ids;
    for (const Capture* capture : ChooseEvictions(input_, &captures_.back())) {
      ids.push_back(capture->id);
    }
    return ids;
  }

  std::deque<Capture> captures_;
  RetentionInput input_{
      .config = {.disk = 100}, .boot_id = "boot", .now = {kHour, 1'700'000'000 * kSecond}};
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

TEST_F(RetentionTest, AgeTrustsTheWallClockOnlyAcrossBoots) {
  Add("m-stepped", 1).created.wall -= 100 * kDay;
  for (const auto& [id, wall] : {std::pair{"m-old", input_.now.wall - 31 * kDay},
                                 {"m-young", input_.now.wall - 29 * kDay},
                                 {"m-clock-unset", kMinute}}) {
    Capture& capture = Add(id, 1);
    capture.created_boot_id = "earlier";
    capture.created.wall = wall;
  }
  Add("m-new", 1);
  EXPECT_EQ(Evicted(), Ids{"m-old"});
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

TEST(CaptureFilterTest, AReaderCanNarrowItButNotWidenIt) {
  const Filter kept{.pids = {1, 2}, .cgroups = {"/a"}};
  const Filter both = Must(NarrowFilter(kept, {.comms = {"x"}, .cgroups = {"/a/b"}}));
  EXPECT_EQ(both.pids, kept.pids);
  EXPECT_EQ(both.comms, Ids{"x"});
  EXPECT_EQ(both.cgroups, Ids{"/a/b"});
  EXPECT_FALSE(NarrowFilter(kept, {.cgroups = {"/ab"}}).ok());
  EXPECT_EQ(NarrowFilter(kept, {.pids = {3}}).error().message,
            "this capture was kept with --pid 1 --pid 2, so it does not have --pid 3");
}

}  // namespace
}  // namespace profd::test
