// Durations, sizes and times as people type and read them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace profd {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = 1024 * kKiB;
inline constexpr uint64_t kGiB = 1024 * kMiB;

Result<Nanos> ParseDuration(std::string_view text);
Result<uint64_t> ParseSize(std::string_view text);
Result<Nanos> ParseWallTime(std::string_view text, Nanos wall_now);

// "1,234,567", and "1 sample" or "2 samples".
std::string FormatCount(uint64_t count);
std::string Counted(uint64_t count, std::string_view noun);

// Rounded for reading: "1m30s", "1.5 MiB", "2026-03-01 14:32:10.250 +01:00" in local time.
std::string FormatDuration(Nanos duration);
std::string FormatSize(uint64_t bytes);
std::string FormatWallTime(Nanos wall_time);
// "2026-03-01 14:32:10.250 to 14:33:10.250 +01:00 (1m)".
std::string FormatWallSpan(Nanos wall_begin, Nanos wall_end);
// "14:32:10.2 +01:00", with that many decimals.
std::string FormatTimeOfDay(Nanos wall_time, int decimals);

// The text with each time and span that another host formatted moved into the local zone.
std::string InLocalZone(const std::string& text);

}  // namespace profd
