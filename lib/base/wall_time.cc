// The part of units.h that deals with calendars and time zones.
#include <absl/time/time.h>
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <optional>
#include <regex>
#include <vector>

#include "lib/base/text.h"
#include "lib/base/typed_text.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr absl::Time kLatestTime = absl::FromUnixSeconds(7'258'118'400);  // The year 2200.
constexpr int kLongestLeapGap = 9;
constexpr size_t kLongestTimeText = 100;  // std::regex recurses for each character.

struct Zone {
  absl::TimeZone offset;
  std::string name;
};

// From the C library, since absl::LocalTimeZone() takes a POSIX rule in TZ, such as UTC+3, for UTC.
Zone LocalZoneAt(absl::Time instant) {
  const time_t seconds = absl::ToTimeT(instant);
  tm local{};
  tzset();
  localtime_r(&seconds, &local);
  return {absl::FixedTimeZone(static_cast<int>(local.tm_gmtoff)), local.tm_zone};
}

std::string FormatLocal(const std::string& format, absl::Time instant) {
  return absl::FormatTime(format, instant, LocalZoneAt(instant).offset);
}

// What a clock showed.
struct Reading {
  std::string date;  // As typed, and empty for a bare time of day.
  absl::Duration time_of_day;
  std::optional<absl::TimeZone> offset;
  std::string zone_name;  // An abbreviation, which only the local zone can give a meaning.
};

// In UTC, by the first format that fits the whole text.
std::optional<absl::Time> ParseAny(const std::string& text,
                                   std::initializer_list<std::string> formats) {
  if (text.find("infinite") != text.npos) return std::nullopt;  // For abseil, any format fits it.
  for (const std::string& format : formats) {
    if (absl::Time time; absl::ParseTime(format, text, &time, nullptr)) return time;
  }
  return std::nullopt;
}

std::optional<absl::CivilDay> ReadFullDate(const std::string& text) {
  for (const std::string weekday : {"", "%a ", "%a, "}) {
    const auto midnight =
        ParseAny(text, {weekday + "%E4Y-%m-%d", weekday + "%E4Y/%m/%d", weekday + "%d/%b/%E4Y",
                        weekday + "%d-%b-%E4Y", weekday + "%d %b %E4Y", weekday + "%b %d %E4Y"});
    if (midnight) return absl::ToCivilDay(*midnight, absl::UTCTimeZone());
  }
  return std::nullopt;
}

std::optional<absl::CivilDay> ReadDate(const std::string& text, absl::CivilDay today) {
  if (text == "today") return today;
  if (text == "yesterday") return today - 1;
  if (const auto date = ReadFullDate(text)) return date;
  // Syslog prints no year. Tomorrow counts, for the sake of a window that ends soon.
  for (int years_ago = -1; years_ago < kLongestLeapGap; ++years_ago) {
    const auto date = ReadFullDate(fmt::format("{} {}", text, today.year() - years_ago));
    if (date && *date <= today + 1) return date;
  }
  return std::nullopt;
}

bool ReadZone(std::string_view text, Reading& reading) {
  if (TakePrefix(text, "utc") || TakePrefix(text, "gmt") || TakePrefix(text, "z")) {
    reading.offset = absl::UTCTimeZone();
  }
  const int sign = TakePrefix(text, "+") ? 1 : TakePrefix(text, "-") ? -1 : 0;
  if (sign != 0) {
    std::string digits(TakeDigits(text));
    if (TakePrefix(text, ":")) digits += TakeDigits(text);
    if (digits.size() <= 2) digits += "00";
    const int offset = ParseInteger<int>(digits).value_or(-1);
    if (digits.size() < 3 || offset < 0 || offset > 2359 || offset % 100 > 59) return false;
    reading.offset = absl::FixedTimeZone(sign * (offset / 100 * 3600 + offset % 100 * 60));
    // Go, and so Prometheus, prints the zone's name after the offset.
    text = Trim(text);
  } else if (reading.offset) {
    return text.empty();
  } else {
    reading.zone_name = text;
  }
  return std::ranges::all_of(text, [](char c) { return c >= 'a' && c <= 'z'; });
}

std::optional<Reading> Read(const std::string& text) {
  // The date, the time of day, the zone, and the year where `date` and Apache put it.
  static const std::regex kParts(
      R"((?:(.+?)[t ,:] *)??(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: *[ap]m\b)?)(.*?)( \d{4})?)");
  if (text.empty() || text.size() > kLongestTimeText) return std::nullopt;
  std::smatch parts;
  if (!std::regex_match(text, parts, kParts)) return Reading{.date = text};
  std::string clock = parts[2];
  std::ranges::replace(clock, ',', '.');
  const auto time = ParseAny(clock, {"%H:%M", "%H:%M:%E*S", "%I:%M %p", "%I:%M:%E*S %p"});
  if (!time) return std::nullopt;
  Reading reading{parts.str(1) + parts.str(4), *time - absl::UnixEpoch()};
  if (!ReadZone(Trim(parts.str(3)), reading)) return std::nullopt;
  return reading;
}

// When the clock showed the reading on that date: never if it skipped it, twice if it went back.
std::vector<absl::Time> Instants(const Reading& reading, absl::CivilDay date) {
  const auto in = [&](absl::TimeZone zone) {
    return absl::FromCivil(date, zone) + reading.time_of_day;
  };
  if (reading.offset) return {in(*reading.offset)};
  std::vector<absl::Time> instants;
  for (const int hours : {-24, 24}) {
    const absl::Time instant = in(LocalZoneAt(in(absl::UTCTimeZone()) + absl::Hours(hours)).offset);
    const Zone zone = LocalZoneAt(instant);
    if (in(zone.offset) == instant && (instants.empty() || instants[0] != instant) &&
        (reading.zone_name.empty() || reading.zone_name == NormalizeTyped(zone.name))) {
      instants.push_back(instant);
    }
  }
  return instants;
}

Error InvalidTime(std::string complaint) { return {Code::kInvalidArgument, std::move(complaint)}; }

Error NotATime(std::string_view text) {
  if (ParseDuration(text).ok()) {
    return InvalidTime(fmt::format("is a duration; for a time, write \"{} ago\"", Printable(text)));
  }
  return InvalidTime(
      "is not a time; write 14:32, \"2026-03-01 14:32:10\", 2026-03-01T14:32:10Z, @1772375530 or "
      "\"10m ago\"");
}

Result<Nanos> ReadCalendarTime(std::string_view text, absl::Time now) {
  const std::optional<Reading> reading = Read(std::string(text));
  if (!reading) return NotATime(text);
  const auto today = absl::ToCivilDay(now, reading->offset.value_or(LocalZoneAt(now).offset));
  std::vector<absl::Time> instants;
  if (reading->date.empty()) {
    for (absl::CivilDay date = today - 2; date <= today; ++date) {
      for (const absl::Time instant : Instants(*reading, date)) {
        if (instant <= now) instants = {instant};
      }
    }
  } else if (const auto date = ReadDate(reading->date, today)) {
    instants = Instants(*reading, *date);
  } else {
    return NotATime(text);
  }
  if (instants.empty() && !reading->zone_name.empty()) {
    return InvalidTime("is not in this host's time zone; write UTC or an offset such as +01:00");
  }
  if (instants.empty()) {
    return InvalidTime("never happened here: the clocks went forward past it; add a UTC offset");
  }
  if (instants.size() > 1) {
    return InvalidTime(fmt::format("happened twice here, as the clocks went back; add {} or {}",
                                   FormatLocal("%Ez", instants[0]),
                                   FormatLocal("%Ez", instants[1])));
  }
  if (instants[0] < absl::UnixEpoch() || instants[0] > kLatestTime) {
    return InvalidTime("is not between the years 1970 and 2200");
  }
  return absl::ToUnixNanos(instants[0]);
}

// For any date since 2001, the number of digits tells the unit.
std::optional<Nanos> ReadEpoch(std::string_view text) {
  const bool marked = TakePrefix(text, "@");
  const std::string digits(TakeDigits(text));
  const std::string decimals(TakePrefix(text, ".") || TakePrefix(text, ",") ? TakeDigits(text)
                                                                            : "");
  const char* unit = nullptr;
  if (digits.size() == 10 || (marked && digits.size() < 10)) unit = "s";
  if (digits.size() == 13) unit = "ms";
  if (digits.size() == 16) unit = "us";
  if (digits.size() == 19) unit = "ns";
  absl::Duration elapsed;
  if (digits.empty() || !text.empty() || unit == nullptr ||
      !absl::ParseDuration(digits + "." + decimals + unit, &elapsed) ||
      absl::UnixEpoch() + elapsed > kLatestTime) {
    return std::nullopt;
  }
  return absl::ToInt64Nanoseconds(elapsed);
}

std::string FormatWithZone(const std::string& format, Nanos wall_time) {
  const absl::Time instant = absl::FromUnixNanos(wall_time);
  const bool utc = LocalZoneAt(instant).offset == absl::UTCTimeZone();
  return FormatLocal(format + (utc ? " UTC" : " %Ez"), instant);
}

std::string FormatBounds(Nanos wall_begin, Nanos wall_end) {
  if (FormatWithZone("%F", wall_begin) != FormatWithZone("%F", wall_end)) {
    return FormatWallTime(wall_begin) + " to " + FormatWallTime(wall_end);
  }
  return FormatLocal("%F %H:%M:%E3S to ", absl::FromUnixNanos(wall_begin)) +
         FormatTimeOfDay(wall_end, 3);
}

}  // namespace

Result<Nanos> ParseWallTime(std::string_view text, Nanos wall_now) {
  const std::string normal = NormalizeTyped(text);
  std::string_view rest = normal;
  // An access log has brackets around its times.
  if (TakePrefix(rest, "[") && rest.ends_with(']')) rest.remove_suffix(1);
  if (rest == "now") return wall_now;
  const bool ends_in_ago = rest.ends_with("ago");
  if (ends_in_ago) rest.remove_suffix(3);
  if (ends_in_ago || TakePrefix(rest, "now-") || TakePrefix(rest, "-")) {
    PROFD_ASSIGN(const Nanos age, ParseDuration(rest));
    return wall_now - age;
  }
  if (const auto wall_time = ReadEpoch(rest)) return *wall_time;
  const Result<Nanos> wall_time = ReadCalendarTime(rest, absl::FromUnixNanos(wall_now));
  if (wall_time.ok()) return wall_time;
  return InvalidTime(fmt::format("\"{}\" {}", Printable(Trim(text)), wall_time.error().message));
}

std::string FormatWallTime(Nanos wall_time) { return FormatWithZone("%F %H:%M:%E3S", wall_time); }

std::string FormatWallSpan(Nanos wall_begin, Nanos wall_end) {
  if (wall_begin / kMillisecond == wall_end / kMillisecond) return FormatWallTime(wall_begin);
  return fmt::format("{} ({})", FormatBounds(wall_begin, wall_end),
                     FormatDuration(wall_end - wall_begin));
}

std::string FormatTimeOfDay(Nanos wall_time, int decimals) {
  return FormatWithZone(fmt::format("%H:%M:%E{}S", decimals), wall_time);
}

std::string InLocalZone(const std::string& text) {
  static const std::regex kTimes(
      R"((\d{4}-\d\d-\d\d )([\d:]{8}\.\d{3})(?: to ([\d:]{8}\.\d{3}))?( UTC| [+-]\d\d:\d\d))");
  std::string moved;
  auto rest = text.cbegin();
  for (std::smatch match; std::regex_search(rest, text.cend(), match, kTimes);
       rest = match[0].second) {
    const auto read = [&](int time) {
      return ParseWallTime(match.str(1) + match.str(time) + match.str(4), 0);
    };
    const Result<Nanos> begin = read(2);
    const Result<Nanos> end = match[3].matched ? read(3) : begin;
    moved += match.prefix();
    if (!begin.ok() || !end.ok()) {
      moved += match.str();
    } else {
      moved += match[3].matched ? FormatBounds(*begin, *end) : FormatWallTime(*begin);
    }
  }
  return moved.append(rest, text.cend());
}

}  // namespace profd
