#include "base/units.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "base/host_port.h"
#include "support/check.h"
#include "support/complaint.h"

namespace profd::test {
namespace {

template <typename T>
using Cases = std::initializer_list<std::pair<const char*, T>>;

TEST(Durations, AreReadAsPeopleWriteThem) {
  for (const auto& [text, expected] : Cases<Nanos>{{"30s", 30 * kSecond},
                                                   {"1.5m", 90 * kSecond},
                                                   {"1h30m", 90 * kMinute},
                                                   {"1 hour 30 mins", 90 * kMinute},
                                                   {"500ms", 500 * kMillisecond},
                                                   {"90 sec", 90 * kSecond},
                                                   {" 5 Min\t", 5 * kMinute},
                                                   {"5\u00a0min", 5 * kMinute},
                                                   {".1s", 100 * kMillisecond},
                                                   {"2w", 14 * kDay},
                                                   {"0", 0}}) {
    EXPECT_EQ(ParseDuration(text).value_or(-1), expected) << text;
  }
}

TEST(Durations, ThatAreUnclearAreRefusedWithTheReason) {
  for (const auto& [text, reason] : Cases<const char*>{{"30", "needs a unit, such as 30s"},
                                                       {"1h30", "needs a unit"},
                                                       {"", "not a duration"},
                                                       {"s", "not a duration"},
                                                       {"1,5m", "not a duration"},
                                                       {"3 months", "not a duration"},
                                                       {"-5s", "negative"},
                                                       {"99999999999999999999999999w", "too long"},
                                                       {"\x1b[2J", "\\x1b"}}) {
    EXPECT_TRUE(Complains(ParseDuration(text), reason)) << text;
  }
}

TEST(Durations, WithManyDigitsOnBothSidesOfThePointDoNotOverflow) {
  EXPECT_TRUE(Complains(ParseDuration("732373002028.863873237300821w"), "too long"));
  EXPECT_EQ(ParseDuration("732373002028.863873237300821ns").value_or(-1), 732373002028);
  EXPECT_EQ(ParseDuration("732373002028.863873237300821us").value_or(-1), 732373002028863);
}

TEST(Sizes, AreBinaryHoweverTheyAreSpelled) {
  for (const char* text : {"64MiB", "64M", "64 mb", " 64Mi ", "65536k", "67108864", "0.0625G"}) {
    EXPECT_EQ(ParseSize(text).value_or(0), 64 * kMiB) << text;
  }
  for (const char* text : {"", "MiB", "-1M", "1.5", "1,5G", "64 MiB 3", "64 bits"}) {
    EXPECT_TRUE(Complains(ParseSize(text), "not a size")) << text;
  }
  EXPECT_TRUE(Complains(ParseSize("99999999999999999999999999999T"), "too large"));
}

TEST(Formatting, RoundsWithoutEverShowingSixtySecondsOr1024KiB) {
  EXPECT_EQ(FormatDuration(1500 * kMillisecond), "1.5s");
  EXPECT_EQ(FormatDuration(kSecond - 1), "1s");
  EXPECT_EQ(FormatDuration(kMinute - 1), "1m");
  EXPECT_EQ(FormatDuration(-90 * kSecond), "-1m30s");
  EXPECT_EQ(FormatDuration(kDay), "24h");
  EXPECT_EQ(FormatDuration(30 * kDay + kHour), "30d1h");
  EXPECT_EQ(FormatSize(1023), "1023 B");
  EXPECT_EQ(FormatSize(kMiB - 1), "1 MiB");
  EXPECT_EQ(FormatSize(kGiB * 3 / 2), "1.5 GiB");
}

// In Central Europe, by a rule that needs no zone files.
class Times : public testing::Test {
 protected:
  static constexpr Nanos kMoment = 1772375530 * kSecond;  // 2026-03-01 14:32:10 UTC.
  static constexpr Nanos kNow = kMoment + kHour;

  Times() { setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1); }
  ~Times() override { unsetenv("TZ"); }
};

TEST_F(Times, EverySpellingGivesTheSameMoment) {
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

TEST_F(Times, ATimeOfDayIsTheLatestSuch) {
  EXPECT_EQ(Must(ParseWallTime("16:32:10", kNow)), kNow);
  EXPECT_EQ(Must(ParseWallTime("16:32:11", kNow)), kNow + kSecond - kDay);
  const Nanos after_the_repeat = Must(ParseWallTime("2026-10-25T03:00:00+01:00", kNow));
  EXPECT_EQ(Must(ParseWallTime("02:30", after_the_repeat)), after_the_repeat - 30 * kMinute);
}

TEST_F(Times, ThatAreUnclearAreRefusedWithTheReason) {
  for (const auto& [text, reason] :
       Cases<const char*>{{"2026-10-25 02:30", "add +02:00 or +01:00"},
                          {"2026-03-29 02:30", "never happened"},
                          {"2026-03-01 14:32 PST", "not in this host's time zone"},
                          {"2026-02-30 10:00", "not a time"},
                          {"01/02/2026 10:00", "not a time"},
                          {"25:00", "not a time"},
                          {"1432", "not a time"},
                          {"", "not a time"},
                          {"10m", "write \"10m ago\""},
                          {"10 ago", "needs a unit"},
                          {"9999-01-01", "between the years"}}) {
    EXPECT_TRUE(Complains(ParseWallTime(text, kNow), reason)) << text;
  }
}

TEST(HostPorts, AreNamesOrAddressesWithAPort) {
  for (const char* text : {"web-1.example:7443", "10.0.0.1:1", "[::1]:7443"}) {
    EXPECT_EQ(Must(ParseHostPort(text)).ToString(), text);
  }
  for (const char* text : {"web1", "7443", "web1:", ":7443", "::1:7443", "a:65536", "../a:1"}) {
    EXPECT_TRUE(Complains(ParseHostPort(text), "not HOST:PORT")) << text;
  }
  EXPECT_TRUE(Must(ParseHostPort("127.3.2.1:1")).IsLoopback());
  EXPECT_FALSE(Must(ParseHostPort("127.0.0.1.example:1")).IsLoopback());
}

}  // namespace
}  // namespace profd::test
