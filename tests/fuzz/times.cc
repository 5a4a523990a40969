// Times, durations and the other values that people type. Every parser gets the whole input.
#include <fmt/core.h>

#include <cstdlib>

#include "fuzz/fuzz.h"
#include "lib/base/cpu_list.h"
#include "lib/base/host_port.h"
#include "lib/base/rfc3339.h"
#include "lib/base/text.h"
#include "lib/base/text_file.h"
#include "lib/base/units.h"

namespace profd::fuzz {
namespace {

// Central Europe, and Lord Howe Island, whose clocks change by half an hour.
constexpr const char* kZones[] = {"CET-1CEST,M3.5.0,M10.5.0/3",
                                  "<+1030>-10:30<+11>-11,M10.1.0,M4.1.0"};
constexpr Nanos kWallNow = 1'792'904'400 * kSecond;  // Four hours after Europe's clocks went back.

bool CheckDuration(std::string_view text) {
  const Result<Nanos> duration = ParseDuration(text);
  if (!Accepted(duration)) return false;
  Expect(*duration >= 0 && *duration <= 3650 * kDay);
  Expect(ValueOf(ParseDuration(fmt::format("{}ns", *duration))) == *duration);
  const Nanos rounded = ValueOf(ParseDuration(FormatDuration(*duration)));
  Expect(std::abs(rounded - *duration) <= std::min(*duration / 2, kMinute / 2));
  return true;
}

bool CheckWallTime(std::string_view text, const char* zone) {
  setenv("TZ", zone, 1);
  const Result<Nanos> wall_time = ParseWallTime(text, kWallNow);
  if (!Accepted(wall_time)) return false;
  Expect(*wall_time >= 0 && ValueOf(ParseWallTime(Rfc3339(*wall_time), kWallNow)) == *wall_time);
  const Result<Nanos> again = ParseWallTime(FormatWallTime(*wall_time), kWallNow);
  Expect(again.ok() ? *again == *wall_time - *wall_time % kMillisecond
                    : again.error().message.find("happened twice") != std::string::npos);
  return true;
}

bool CheckSize(std::string_view text) {
  const Result<uint64_t> size = ParseSize(text);
  if (!Accepted(size)) return false;
  Expect(ValueOf(ParseSize(std::to_string(*size))) == *size);
  const std::string shown = FormatSize(*size);
  if (shown.ends_with("PiB")) return true;  // Only the limit itself, in a unit that nobody types.
  const uint64_t rounded = ValueOf(ParseSize(shown));
  Expect(std::max(rounded, *size) - std::min(rounded, *size) <= *size / 16);
  return true;
}

bool CheckCpuList(std::string_view text) {
  const Result<std::vector<int>> cpus = ParseCpuList(text);
  if (!Accepted(cpus)) return false;
  Expect(cpus->empty() || (cpus->front() >= 0 && cpus->back() < kMaxCpus));
  Expect(ValueOf(ParseCpuList(FormatCpuList(*cpus))) == *cpus);
  return true;
}

bool CheckHostPort(std::string_view text) {
  const Result<HostPort> address = ParseHostPort(text);
  if (!Accepted(address)) return false;
  const HostPort again = ValueOf(ParseHostPort(address->ToString()));
  Expect(again.host == address->host && again.port == address->port);
  return true;
}

bool RunTimes(std::string_view text) {
  Expect(IsPrintable(Printable(text)));
  if (const Result<std::string> decoded = DecodeTextFile(text); Accepted(decoded)) {
    Expect(decoded->find('\r') == std::string::npos);
  }
  bool accepted = false;
  for (const char* zone : kZones) accepted |= CheckWallTime(text, zone);
  for (const auto check : {CheckDuration, CheckSize, CheckCpuList, CheckHostPort}) {
    accepted |= check(text);
  }
  return accepted;
}

std::vector<std::string> TimesSeeds() {
  return {"1h30m",
          "1.5 weeks 250µs",
          "now-5m",
          "10 minutes ago",
          "yesterday 2:32 pm",
          "02:30:10,25",
          "Sun 2026-10-25 02:30:00 CEST",
          "2026/3/29 01:59:60 +0100 CET",
          "2199-12-31T23:59:59.999999999Z",
          "1970-01-01 12:00 utc-11:30",
          "@1772375530.5",
          "1772375530250",
          "1.5\u00a0GiB",
          "0-3, 8",
          "[::1%lo]:7443"};
}

}  // namespace

Target TimesTarget() { return {"times", RunTimes, TimesSeeds}; }

}  // namespace profd::fuzz
