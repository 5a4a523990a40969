#include "lib/base/units.h"

#include <gtest/gtest.h>

#include "lib/base/host_port.h"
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
