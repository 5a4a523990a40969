#include "lib/base/units.h"

#include <fmt/format.h>

#include <cmath>
#include <optional>

#include "lib/base/text.h"
#include "lib/base/typed_text.h"

namespace profd {
namespace {

// Wide enough that no product of a typed number and a unit overflows.
using Wide = __int128;

struct Unit {
  std::string_view names;
  int64_t size;
};

constexpr Unit kDurationUnits[] = {
    {"ns nsec nanosecond nanoseconds", 1},
    {"us µs μs usec microsecond microseconds", kMicrosecond},
    {"ms msec msecs millis millisecond milliseconds", kMillisecond},
    {"s sec secs second seconds", kSecond},
    {"m min mins minute minutes", kMinute},
    {"h hr hrs hour hours", kHour},
    {"d day days", kDay},
    {"w week weeks", 7 * kDay},
};

constexpr Unit kSizeUnits[] = {
    {"b byte bytes", 1},   {"k kb ki kib", kKiB},        {"m mb mi mib", kMiB},
    {"g gb gi gib", kGiB}, {"t tb ti tib", 1024 * kGiB},
};

template <size_t N>
std::optional<int64_t> FindUnit(const Unit (&units)[N], std::string_view word) {
  for (const Unit& unit : units) {
    for (const std::string_view name : Split(unit.names, ' ')) {
      if (name == word) return unit.size;
    }
  }
  return std::nullopt;
}

// A decimal number, kept as a fraction so that 0.1s is exact.
struct Decimal {
  Wide digits = 0;
  Wide scale = 1;

  Wide Times(int64_t unit) const { return digits * unit / scale; }
};

std::optional<Decimal> TakeDecimal(std::string_view& text) {
  constexpr Wide kTooLarge = Wide{1} << 76;
  constexpr Wide kFinestScale = 1'000'000'000'000;
  Decimal number;
  const std::string_view whole = TakeDigits(text);
  for (const char digit : whole) {
    number.digits = std::min(number.digits * 10 + (digit - '0'), kTooLarge);
  }
  const std::string_view fraction = TakePrefix(text, ".") ? TakeDigits(text) : "";
  for (const char digit : fraction) {
    if (number.scale == kFinestScale || number.digits >= kTooLarge / 10) break;
    number.digits = number.digits * 10 + (digit - '0');
    number.scale *= 10;
  }
  if (whole.empty() && fraction.empty()) return std::nullopt;
  return number;
}

std::string_view TakeUnitName(std::string_view& text) {
  text = Trim(text);
  const std::string_view name = text.substr(0, text.find_first_of("0123456789., "));
  text = Trim(text.substr(name.size()));
  return name;
}

Error Invalid(std::string_view text, std::string_view complaint) {
  return {Code::kInvalidArgument, fmt::format("\"{}\" {}", Printable(Trim(text)), complaint)};
}

}  // namespace

Result<Nanos> ParseDuration(std::string_view text) {
  const std::string normal = NormalizeTyped(text);
  std::string_view rest = normal;
  if (rest == "0") return 0;
  if (rest.starts_with('-')) return Invalid(text, "is negative; write a duration such as 30s");
  Wide total = 0;
  do {
    const auto number = TakeDecimal(rest);
    const std::string_view name = TakeUnitName(rest);
    if (number && name.empty() && rest.empty()) {
      return Invalid(text, fmt::format("needs a unit, such as {0}s or {0}m", Printable(normal)));
    }
    const auto unit = FindUnit(kDurationUnits, name);
    if (!number || !unit) {
      return Invalid(text,
                     "is not a duration; write a number and a unit (ms, s, m, h, d or w), such as "
                     "30s, 1.5m or 1h30m");
    }
    total += number->Times(*unit);
    // The limit leaves room to add a few durations to a time.
    if (total > 3650 * kDay) return Invalid(text, "is too long; the limit is 3650d");
  } while (!rest.empty());
  return static_cast<Nanos>(total);
}

Result<uint64_t> ParseSize(std::string_view text) {
  const std::string normal = NormalizeTyped(text);
  std::string_view rest = normal;
  const auto number = TakeDecimal(rest);
  const std::string_view name = TakeUnitName(rest);
  const auto unit = name.empty() ? 1 : FindUnit(kSizeUnits, name);
  if (!number || !unit || !rest.empty() || (*unit == 1 && number->digits % number->scale != 0)) {
    return Invalid(text,
                   "is not a size; write a number and a unit (KiB, MiB, GiB or TiB), such as 64MiB "
                   "or 1.5G");
  }
  const Wide bytes = number->Times(*unit);
  if (bytes > Wide{1} << 50) return Invalid(text, "is too large; the limit is 1024TiB");
  return static_cast<uint64_t>(bytes);
}

std::string FormatDuration(Nanos duration) {
  if (duration < 0) return "-" + FormatDuration(-std::max(duration, -kNever));
  const auto rounded = [&](Nanos step) { return duration / step + (duration % step >= step / 2); };
  if (duration == 0) return "0s";
  if (duration < kMicrosecond) return fmt::format("{}ns", duration);
  if (rounded(kMicrosecond) < 1000) return fmt::format("{}us", rounded(kMicrosecond));
  if (rounded(kMillisecond) < 1000) return fmt::format("{}ms", rounded(kMillisecond));
  if (const Nanos tenths = rounded(kSecond / 10); tenths < 600) {
    return fmt::format("{:g}s", static_cast<double>(tenths) / 10);
  }
  // Beyond an hour, seconds are noise.
  const int64_t seconds = duration < kHour ? rounded(kSecond) : rounded(kMinute) * 60;
  const int64_t days = seconds >= 48 * 3600 ? seconds / 86400 : 0;
  const std::pair<int64_t, char> parts[] = {{days, 'd'},
                                            {seconds / 3600 - days * 24, 'h'},
                                            {seconds / 60 % 60, 'm'},
                                            {seconds % 60, 's'}};
  std::string text;
  for (const auto& [count, unit] : parts) {
    if (count > 0) text += fmt::format("{}{}", count, unit);
  }
  return text;
}

std::string FormatCount(uint64_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string Counted(uint64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", FormatCount(count), noun, count == 1 ? "" : "s");
}

std::string FormatSize(uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  auto value = static_cast<double>(bytes);
  for (const std::string_view unit : {"KiB", "MiB", "GiB", "TiB", "PiB"}) {
    value /= 1024;
    const int64_t tenths = std::llround(value * 10);
    if (tenths < 10240) return fmt::format("{:g} {}", static_cast<double>(tenths) / 10, unit);
  }
  return fmt::format("{:.0f} PiB", value);
}

}  // namespace profd
