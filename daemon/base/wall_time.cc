// The part of units.h that deals with calendars and time zones.
#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <optional>
#include <vector>

#include "base/text.h"
#include "base/typed_text.h"
#include "base/units.h"

namespace profd {
namespace {

constexpr time_t kSecondsPerDay = kDay / kSecond;
constexpr time_t kLatestSecond = 7'258'118'400;  // The year 2200.

// A reading of a clock and calendar. Dates are in seconds since the epoch, as if in UTC.
struct Reading {
  std::optional<time_t> date;
  std::optional<int> days_ago;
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

std::optional<time_t> TakeDate(std::string_view& text) {
  std::string_view rest = text;
  const auto take_separator = [&] { return TakePrefix(rest, "-") || TakePrefix(rest, "/"); };
  const auto year = TakeNumber(rest, 4, 4);
  const auto month = take_separator() ? TakeNumber(rest, 1, 2) : std::nullopt;
  const auto day = take_separator() ? TakeNumber(rest, 1, 2) : std::nullopt;
  if (!year || !month || !day) return std::nullopt;
  tm fields{.tm_mday = *day, .tm_mon = *month - 1, .tm_year = *year - 1900};
  const time_t date = timegm(&fields);
  // timegm turns February 30 into a day of March.
  if (fields.tm_mday != *day || fields.tm_mon != *month - 1) return std::nullopt;
  text = rest;
  return date;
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
  for (const std::string_view weekday : {"mon ", "tue ", "wed ", "thu ", "fri ", "sat ", "sun "}) {
    // As systemctl prints it. Without a date, the weekday would matter.
    if (std::string_view rest = text; TakePrefix(rest, weekday) && TakeDate(rest)) {
      text.remove_prefix(weekday.size());
    }
  }
  if (TakePrefix(text, "today")) {
    reading.days_ago = 0;
  } else if (TakePrefix(text, "yesterday")) {
    reading.days_ago = 1;
  } else {
    reading.date = TakeDate(text);
  }
  if (reading.date || reading.days_ago) {
    if (text.empty()) return reading;
    if (!TakePrefix(text, "t") && !TakePrefix(text, " ") && !TakePrefix(text, ",")) {
      return std::nullopt;
    }
    text = Trim(text);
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
  if (reading.date || reading.days_ago) {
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

}  // namespace

Result<Nanos> ParseWallTime(std::string_view text, Nanos wall_now) {
  const std::string normal = NormalizeTyped(text);
  std::string_view rest = normal;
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
  const Nanos fraction = (wall_time % kSecond + kSecond) % kSecond;
  const tm local = LocalTime(wall_time / kSecond - (wall_time % kSecond < 0));
  return fmt::format("{:04}-{:02}-{:02} {:02}:{:02}:{:02}.{:03}", local.tm_year + 1900,
                     local.tm_mon + 1, local.tm_mday, local.tm_hour, local.tm_min, local.tm_sec,
                     fraction / kMillisecond);
}

}  // namespace profd
