// Times as people type them, as logs print them, and as profctl does.
#include <gtest/gtest.h>

#include <cstdlib>

#include "lib/base/rfc3339.h"
#include "lib/base/units.h"
#include "support/check.h"
#include "support/complaint.h"

namespace profd::test {
namespace {

// In Central Europe, by a rule that needs no zone files.
class WallTimes : public testing::Test {
 protected:
  static constexpr Nanos kMoment = 1772375530 * kSecond;  // 2026-03-01 14:32:10 UTC.
  static constexpr Nanos kNow = kMoment + kHour;

  WallTimes() { setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1); }
  ~WallTimes() override { unsetenv("TZ"); }
};

TEST_F(WallTimes, EverySpellingGivesTheSameMoment) {
  for (const char* text :
       {"2026-03-01T14:32:10Z", "2026-03-01t15:32:10+01:00", "2026-03-01T09:02:10-0530",
        "2026-03-01 15:32:10", " 2026/03/01 15:32:10 ", "2026-03-01 14:32:10 UTC",
        "2026-03-01 14:32:10 +0000 UTC", "Sun 2026-03-01 15:32:10 CET", "15:32:10", "3:32:10 PM",
        "today 15:32:10", "@1772375530", "1772375530", "1772375530000", "1772375530000000000",
        "1h ago", "60 min ago", "now-1h", "-1h"}) {
    EXPECT_EQ(ParseWallTime(text, kNow).value_or(-1), kMoment) << text;
  }
  for (const char* text : {"2026-03-01T14:32:10.25Z", "@1772375530.25", "1772375530250"}) {
    EXPECT_EQ(ParseWallTime(text, kNow).value_or(-1), kMoment + 250 * kMillisecond) << text;
  }
  EXPECT_EQ(FormatWallTime(kMoment + 250 * kMillisecond), "2026-03-01 15:32:10.250 +01:00");
}

TEST_F(WallTimes, FollowAPosixRuleInTz) {
  for (const auto& [rule, shown] : std::initializer_list<std::pair<const char*, const char*>>{
           {"EST5EDT,M3.2.0,M11.1.0", "2026-03-01 09:32:10.000 -05:00"},
           {"UTC+3", "2026-03-01 11:32:10.000 -03:00"},
           {"<+1030>-10:30<+11>-11,M10.1.0,M4.1.0", "2026-03-02 01:32:10.000 +11:00"},
           {"", "2026-03-01 14:32:10.000 UTC"}}) {
    setenv("TZ", rule, 1);
    EXPECT_EQ(FormatWallTime(kMoment), shown);
    EXPECT_EQ(Must(ParseWallTime(std::string(shown, 19), kNow)), kMoment) << rule;
  }
}

TEST_F(WallTimes, ForProgramsAreInUtcWithNineDecimals) {
  EXPECT_EQ(Rfc3339(kMoment + 250 * kMillisecond), "2026-03-01T14:32:10.250000000Z");
}

TEST_F(WallTimes, ThatAreVeryLongAreRefused) {
  EXPECT_TRUE(Complains(ParseWallTime("14:32 " + std::string(100'000, 'x'), kNow), "not a time"));
}

TEST_F(WallTimes, ATimeOfDayIsTheLatestSuch) {
  EXPECT_EQ(Must(ParseWallTime("16:32:10", kNow)), kNow);
  EXPECT_EQ(Must(ParseWallTime("16:32:11", kNow)), kNow + kSecond - kDay);
  const Nanos after_the_repeat = Must(ParseWallTime("2026-10-25T03:00:00+01:00", kNow));
  EXPECT_EQ(Must(ParseWallTime("02:30", after_the_repeat)), after_the_repeat - 30 * kMinute);
}

TEST_F(WallTimes, ThatAreUnclearAreRefusedWithTheReason) {
  for (const auto& [text, reason] : std::initializer_list<std::pair<const char*, const char*>>{
           {"2026-10-25 02:30", "add +02:00 or +01:00"},
           {"2026-03-29 02:30", "never happened"},
           {"2026-03-01 14:32 PST", "not in this host's time zone"},
           {"2026-02-30 10:00", "not a time"},
           {"01/02/2026 10:00", "not a time"},
           {"25:00", "not a time"},
           {"1432", "not a time"},
           {"", "not a time"},
           {"Mon 14:32", "not a time"},
           {"13:00 pm", "not a time"},
           {"infinite-future", "not a time"},
           {"10m", "write \"10m ago\""},
           {"10 ago", "needs a unit"},
           {"9999-01-01", "between the years"}}) {
    EXPECT_TRUE(Complains(ParseWallTime(text, kNow), reason)) << text;
  }
}

TEST_F(WallTimes, MayBeCopiedFromALog) {
  for (const char* text : {"Mar  1 15:32:10", "Mar 01 15:32:10", "01/Mar/2026:14:32:10 +0000",
                           "[01/Mar/2026:06:32:10 -0800]", "Sun Mar  1 14:32:10 UTC 2026",
                           "Sun 01 Mar 2026 02:32:10 PM UTC", "Sun, 01 Mar 2026 15:32:10 +0100",
                           "[Sun Mar 01 15:32:10.000000 2026]", "2026-03-01 23:32:10.000 +09:00"}) {
    EXPECT_EQ(ParseWallTime(text, kNow).value_or(-1), kMoment) << text;
  }
  for (const char* text : {"Feb 30 10:00", "Mar 10:00", "32/Mar/2026:10:00", "01/Foo/2026:10:00"}) {
    EXPECT_FALSE(ParseWallTime(text, kNow).ok()) << text;
  }
}

TEST_F(WallTimes, WithoutAYearAreInTheLatestThatHasTheDay) {
  const auto understood = [](const char* text) {
    return FormatWallTime(Must(ParseWallTime(text, kNow)));
  };
  EXPECT_EQ(understood("Dec 31 23:59:59"), "2025-12-31 23:59:59.000 +01:00");
  EXPECT_EQ(understood("Feb 29 12:00:00"), "2024-02-29 12:00:00.000 +01:00");
  EXPECT_EQ(understood("Mar  1 17:00:00"), "2026-03-01 17:00:00.000 +01:00");
}

TEST_F(WallTimes, OfASpanHaveAZoneEachIfTheClocksChanged) {
  const Nanos begin = Must(ParseWallTime("2026-03-29T00:30:00Z", kNow));
  EXPECT_EQ(FormatWallSpan(begin, begin + kHour),
            "2026-03-29 01:30:00.000 +01:00 to 2026-03-29 03:30:00.000 +02:00 (1h)");
  EXPECT_EQ(FormatTimeOfDay(begin, 1), "01:30:00.0 +01:00");
}

TEST_F(WallTimes, InAnotherHostsTextMoveToTheLocalZone) {
  EXPECT_EQ(InLocalZone("in 2026-03-01 22:59:00.000 to 23:01:00.000 UTC (2m), not at 2026-03-01 "
                        "09:32:10.250 -05:00 or 2026-13-01 09:32:10.250 UTC"),
            "in 2026-03-01 23:59:00.000 +01:00 to 2026-03-02 00:01:00.000 +01:00 (2m), not at "
            "2026-03-01 15:32:10.250 +01:00 or 2026-13-01 09:32:10.250 UTC");
}

}  // namespace
}  // namespace profd::test
