#include "daemon/record/runtimes/python_lines.h"

#include <algorithm>

#include "daemon/record/runtimes/protocol.h"

namespace profd {
namespace {

// Six bits a byte, lowest first, and then the lowest bit is the sign. Few enough that the sum of a
// table's cannot overflow by much.
int64_t SignedVarint(std::string_view bytes) {
  int64_t value = 0;
  for (size_t i = 0; i < std::min<size_t>(bytes.size(), 5); ++i) {
    value |= int64_t{bytes[i] & 63} << 6 * i;
    if ((bytes[i] & 64) == 0) break;
  }
  return (value & 1) != 0 ? -(value >> 1) : value >> 1;
}

}  // namespace

PythonLines::PythonLines(uint8_t format, std::string_view bytes, bool cut) {
  if (format == kLines311) {
    ReadLocations(bytes);
    if (cut && !ranges_.empty()) ranges_.pop_back();
    return;
  }
  // Both older forms are pairs of a size and a change of line. 3.9 applies the change afterwards.
  int32_t line = 0;
  for (; bytes.size() >= 2; bytes.remove_prefix(2)) {
    const auto size = static_cast<uint8_t>(bytes[0]);
    const int32_t change = static_cast<int8_t>(bytes[1]);  // NOLINT(bugprone-signed-char-misuse)
    if (format == kLines39) {
      Extend(size, line);
      line += change;
    } else {
      Extend(size, change == INT8_MIN ? kNoLine : line += change);
    }
  }
  if (format == kLines39 && !cut) Extend(INT32_MAX, line);
}

// Only an entry's first byte has its top bit set. That has its form, and its size in code units.
void PythonLines::ReadLocations(std::string_view bytes) {
  enum { kSameLine = 10, kNoColumns = 13, kNoLocation = 15 };
  int64_t line = 0;
  for (size_t at = 0; at < bytes.size(); ++at) {
    if ((bytes[at] & 0x80) == 0) continue;
    const int form = bytes[at] >> 3 & 15;
    if (form >= kSameLine && form != kNoLocation) {
      line += form < kNoColumns ? form - kSameLine : SignedVarint(bytes.substr(at + 1));
    }
    Extend(2 * ((bytes[at] & 7) + 1), form == kNoLocation ? kNoLine : static_cast<int32_t>(line));
  }
}

void PythonLines::Extend(uint32_t size, int32_t line) {
  if (size == 0) return;
  if (ranges_.empty() || ranges_.back().line != line) {
    ranges_.push_back({ranges_.empty() ? 0 : ranges_.back().end, line});
  }
  ranges_.back().end += size;
}

uint32_t PythonLines::LineAt(int32_t position, int32_t first_line) const {
  if (position < 0) return std::max(first_line, 0);
  const auto range = std::ranges::upper_bound(ranges_, uint32_t(position), {}, &Range::end);
  if (range == ranges_.end() || range->line == kNoLine) return 0;
  return std::max<int64_t>(int64_t{first_line} + range->line, 0);
}

}  // namespace profd
