// The part of units.h that deals with calendars and time zones.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <optional>
#include <vector>

#include <array>
#include <regex>
#include "lib/base/text.h"
#include "lib/base/typed_text.h"
#include "lib/base/units.h"

namespace profd {
namespace {

constexpr time_t kSecondsPerDay = kDay / kSecond;
constexpr time_t kLatestSecond = 7'258'118'400;  // The year 2200.
constexpr int kLongestLeapGap = 9;

// A reading of a clock and calendar. Dates are in seconds since the epoch, as if in UTC.
struct Reading {
  std::optional<time_t> date;
  std::optional<int> days_ago;
  std::optional<std::pair<int, int>> month_and_day;  // Of a date without its year.
  time_t time_of_day = 0;
  Nanos fraction = 0;
  std::optional<time_t> utc_offset;
  std::string zone_name;  // An abbreviation, which only the local zone can give a meaning.
};

tm LocalTime(time_t instant) {
  tm fields{};
  tzset();
  localtime_r(&instant, &fields);
  return fields;
}

std::optional<int> TakeNumber(std::string_view& text, size_t least_digits, size_t most_digits) {
  const std::string_view digits = TakeDigits(text);
  if (digits.size() < least_digits || digits.size() > most_digits) return std::nullopt;
  return ParseInteger<int>(digits);
}

Nanos TakeFraction(std::string_view& text) {
  if (!TakePrefix(text, ".") && !TakePrefix(text, ",")) return 0;
  std::string digits(TakeDigits(text));
  digits.resize(9, '0');
  return ParseInteger<Nanos>(digits).value_or(0);
}

std::optional<time_t> DateOf(std::optional<int> year, std::optional<int> month,
                             std::optional<int> day) {
  if (!year || !month || !day) return std::nullopt;
  tm fields{.tm_mday = *day, .tm_mon = *month - 1, .tm_year = *year - 1900};
  const time_t date = timegm(&fields);
  // timegm turns February 30 into a day of March.
  if (fields.tm_mday != *day || fields.tm_mon != *month - 1) return std::nullopt;
  return date;
}

std::optional<int> TakeMonthName(std::string_view& text) {
  constexpr std::array<std::string_view, 12> kMonths = {"jan", "feb", "mar", "apr", "may", "jun",
                                                        "jul", "aug", "sep", "oct", "nov", "dec"};
  for (size_t i = 0; i < kMonths.size(); ++i) {
    if (TakePrefix(text, kMonths[i])) return static_cast<int>(i) + 1;
  }
  return std::nullopt;
}

// "2026-03-01", "2026/03/01", "01/Mar/2026" as in an access log, or "1 Mar 2026".
std::optional<time_t> TakeDate(std::string_view& text) {
  std::string_view rest = text;
  const std::string_view first = TakeDigits(rest);
  const bool year_first = first.size() == 4;
  const auto take_separator = [&] {
    return TakePrefix(rest, "-") || TakePrefix(rest, "/") || (!year_first && TakePrefix(rest, " "));
  };
  if (!take_separator()) return std::nullopt;
  const auto month = year_first ? TakeNumber(rest, 1, 2) : TakeMonthName(rest);
  if (!take_separator()) return std::nullopt;
  const auto date = year_first ? DateOf(ParseInteger<int>(first), month, TakeNumber(rest, 1, 2))
                               : DateOf(TakeNumber(rest, 4, 4), month, ParseInteger<int>(first));
  if (date) text = rest;
  return date;
}

// "Mar  1", as syslog prints it. The `date` command and Apache add the year at the end.
bool TakeMonthAndDay(std::string_view& text, Reading& reading) {
  std::string_view rest = text;
  const auto month = TakeMonthName(rest);
  rest = Trim(rest);
  const auto day = TakeNumber(rest, 1, 2);
  if (!month || !day) return false;
  const size_t last_word = rest.rfind(' ') + 1;
  std::string_view ending = rest.substr(last_word);
  if (const auto year = TakeNumber(ending, 4, 4); year && ending.empty() && last_word > 1) {
    reading.date = DateOf(year, month, day);
    if (!reading.date) return false;
    rest = rest.substr(0, last_word - 1);
  } else {
    reading.month_and_day = {*month, *day};
  }
  text = rest;
  return true;
}

bool TakeTimeOfDay(std::string_view& text, Reading& reading) {
  auto hour = TakeNumber(text, 1, 2);
  const auto minute = TakePrefix(text, ":") ? TakeNumber(text, 2, 2) : std::nullopt;
  std::optional<int> second = 0;
  if (TakePrefix(text, ":")) {
    second = TakeNumber(text, 2, 2);
    reading.fraction = TakeFraction(text);
  }
  if (!hour || !minute || !second || *hour > 23 || *minute > 59 || *second > 60) return false;
  text = Trim(text);
  if (const std::string_view half = text.substr(0, text.find(' ')); half == "am" || half == "pm") {
    if (*hour < 1 || *hour > 12) return false;
    hour = *hour % 12 + (half == "pm" ? 12 : 0);
    text = Trim(text.substr(2));
  }
  reading.time_of_day = *hour * 3600 + *minute * 60 + *second;
  return true;
}

bool ReadZone(std::string_view text, Reading& reading) {
  if (TakePrefix(text, "utc") || TakePrefix(text, "gmt") || TakePrefix(text, "z")) {
    reading.utc_offset = 0;
  }
  const int sign = TakePrefix(text, "+") ? 1 : TakePrefix(text, "-") ? -1 : 0;
  if (sign != 0) {
    std::string digits(TakeDigits(text));
    if (TakePrefix(text, ":")) digits += TakeDigits(text);
    if (digits.size() <= 2) digits += "00";
    const int offset = ParseInteger<int>(digits).value_or(-1);
    if (digits.size() < 3 || offset < 0 || offset > 2359 || offset % 100 > 59) return false;
    reading.utc_offset = sign * (offset / 100 * 3600 + offset % 100 * 60);
    // Go, and so Prometheus, prints the zone's name after the offset.
    text = Trim(text);
  } else if (reading.utc_offset) {
    return text.empty();
  } else {
    reading.zone_name = text;
  }
  return std::ranges::all_of(text, [](char c) { return c >= 'a' && c <= 'z'; });
}

std::optional<Reading> Read(std::string_view text) {
  Reading reading;
  for (const std::string_view weekday : {"mon", "tue", "wed", "thu", "fri", "sat", "sun"}) {
    std::string_view rest = text;
    if (!TakePrefix(rest, weekday) || !(TakePrefix(rest, ", ") || TakePrefix(rest, " "))) continue;
    // Without a date, the weekday would matter.
    if (std::string_view date = rest; TakeDate(date) || TakeMonthName(date)) text = rest;
  }
  if (TakePrefix(text, "today")) {
    reading.days_ago = 0;
  } else if (TakePrefix(text, "yesterday")) {
    reading.days_ago = 1;
  } else if (!TakeMonthAndDay(text, reading)) {
    reading.date = TakeDate(text);
  }
  if (reading.date || reading.days_ago || reading.month_and_day) {
    if (text.empty()) return reading;
    if (std::string_view("t ,:").find(text[0]) == std::string_view::npos) return std::nullopt;
    text = Trim(text.substr(1));
  }
  if (!TakeTimeOfDay(text, reading) || !ReadZone(text, reading)) return std::nullopt;
  return reading;
}

// When the clock showed the reading on that date: never if it skipped it, twice if it went back.
std::vector<time_t> Instants(const Reading& reading, time_t date) {
  const time_t as_utc = date + reading.time_of_day;
  if (reading.utc_offset) return {as_utc - *reading.utc_offset};
  std::vector<time_t> instants;
  for (const time_t nearby : {as_utc - kSecondsPerDay, as_utc + kSecondsPerDay}) {
    const time_t instant = as_utc - LocalTime(nearby).tm_gmtoff;
    const tm local = LocalTime(instant);
    if (instant + local.tm_gmtoff == as_utc && (instants.empty() || instants[0] != instant) &&
        (reading.zone_name.empty() || reading.zone_name == NormalizeTyped(local.tm_zone))) {
      instants.push_back(instant);
    }
  }
  return instants;
}

std::string OffsetAt(time_t instant) {
  const long minutes = LocalTime(instant).tm_gmtoff / 60;
  return fmt::format("{}{:02}:{:02}", minutes < 0 ? '-' : '+', std::abs(minutes) / 60,
                     std::abs(minutes) % 60);
}

Error Invalid(std::string complaint) { return {Code::kInvalidArgument, std::move(complaint)}; }

Result<Nanos> Resolve(const Reading& reading, Nanos wall_now) {
  const time_t now = wall_now / kSecond;
  const time_t local_now = now + reading.utc_offset.value_or(LocalTime(now).tm_gmtoff);
  const time_t today = local_now - local_now % kSecondsPerDay;
  std::vector<time_t> instants;
  if (reading.month_and_day) {
    // The latest such date, where tomorrow counts for the sake of a window that ends soon.
    const auto [month, day] = *reading.month_and_day;
    const int next_year = LocalTime(now).tm_year + 1901;
    std::optional<time_t> date;
    for (int year = next_year; year >= next_year - kLongestLeapGap; --year) {
      const std::optional<time_t> candidate = DateOf(year, month, day);
      if (!date && candidate && *candidate <= today + kSecondsPerDay) date = candidate;
    }
    if (!date) return Invalid("is not a day of that month");
    instants = Instants(reading, *date);
  } else if (reading.date || reading.days_ago) {
    instants = Instants(
        reading, reading.date.value_or(today - reading.days_ago.value_or(0) * kSecondsPerDay));
  } else {
    for (int days_ago = 2; days_ago >= 0; --days_ago) {
      for (const time_t instant : Instants(reading, today - days_ago * kSecondsPerDay)) {
        if (instant * kSecond + reading.fraction <= wall_now) instants = {instant};
      }
    }
  }
  if (instants.empty() && !reading.zone_name.empty()) {
    return Invalid("is not in this host's time zone; write UTC or an offset such as +01:00");
  }
  if (instants.empty()) {
    return Invalid("never happened here: the clocks went forward past it; add a UTC offset");
  }
  if (instants.size() > 1) {
    return Invalid(fmt::format("happened twice here, as the clocks went back; add {} or {}",
                               OffsetAt(instants[0]), OffsetAt(instants[1])));
  }
  if (instants[0] < 0 || instants[0] > kLatestSecond) {
    return Invalid("is not between the years 1970 and 2200");
  }
  return instants[0] * kSecond + reading.fraction;
}

// For any date since 2001, the number of digits tells the unit.
std::optional<Nanos> ReadEpoch(std::string_view text) {
  const bool marked = TakePrefix(text, "@");
  const std::string_view digits = TakeDigits(text);
  const Nanos fraction = TakeFraction(text);
  const auto count = ParseInteger<int64_t>(digits);
  if (!count || !text.empty()) return std::nullopt;
  Nanos unit = 0;
  if (digits.size() == 10 || (marked && digits.size() < 10)) unit = kSecond;
  if (digits.size() == 13) unit = kMillisecond;
  if (digits.size() == 16) unit = kMicrosecond;
  if (digits.size() == 19) unit = 1;
  if (unit == 0 || *count > kLatestSecond * (kSecond / unit)) return std::nullopt;
  return *count * unit + fraction / (kSecond / unit);
}

struct LocalText {
  std::string date;
  std::string time;  // To the millisecond.
  std::string zone;
};

LocalText LocalTextOf(Nanos wall_time) {
  const Nanos fraction = (wall_time % kSecond + kSecond) % kSecond;
  const time_t instant = wall_time / kSecond - (wall_time % kSecond < 0);
  const tm local = LocalTime(instant);
  return {fmt::format("{:04}-{:02}-{:02}", local.tm_year + 1900, local.tm_mon + 1, local.tm_mday),
          fmt::format("{:02}:{:02}:{:02}.{:03}", local.tm_hour, local.tm_min, local.tm_sec,
                      fraction / kMillisecond),
          local.tm_gmtoff == 0 ? "UTC" : OffsetAt(instant)};
}

std::string FormatBounds(Nanos wall_begin, Nanos wall_end) {
  const LocalText from = LocalTextOf(wall_begin);
  const LocalText to = LocalTextOf(wall_end);
  if (from.date != to.date || from.zone != to.zone) {
    return FormatWallTime(wall_begin) + " to " + FormatWallTime(wall_end);
  }
  return fmt::format("{} {} to {} {}", from.date, from.time, to.time, to.zone);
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

  Result<Nanos> wall_time = Invalid(
      "is not a time; write 14:32, \"2026-03-01 14:32:10\", 2026-03-01T14:32:10Z, @1772375530 or "
      "\"10m ago\"");
  if (const auto reading = Read(rest)) {
    wall_time = Resolve(*reading, wall_now);
  } else if (ParseDuration(rest).ok()) {
    wall_time =
        Invalid(fmt::format("is a duration; for a time, write \"{} ago\"", Printable(rest)));
  }
  if (wall_time.ok()) return wall_time;
  return Invalid(fmt::format("\"{}\" {}", Printable(Trim(text)), wall_time.error().message));
}

std::string FormatWallTime(Nanos wall_time) {
  const auto [date, time, zone] = LocalTextOf(wall_time);
  return fmt::format("{} {} {}", date, time, zone);
}

std::string FormatWallSpan(Nanos wall_begin, Nanos wall_end) {
  if (wall_begin / kMillisecond == wall_end / kMillisecond) return FormatWallTime(wall_begin);
  return fmt::format("{} ({})", FormatBounds(wall_begin, wall_end),
                     FormatDuration(wall_end - wall_begin));
}

std::string FormatTimeOfDay(Nanos wall_time, int decimals) {
  const auto [date, time, zone] = LocalTextOf(wall_time);
  return time.substr(0, time.find('.') + (decimals > 0 ? 1 + decimals : 0)) + " " + zone;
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
