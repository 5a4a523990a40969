// Numbers that are read side by side. Only nothing at all reads as zero: a little is "<0.01".
#pragma once

#include <string>
#include <string_view>

namespace profd::client {

// One scale and precision for all the rates of a column, chosen by the largest.
class RateFormat {
 public:
  explicit RateFormat(double largest);

  // "0.48", "1234" or "12.50M", without a sign.
  std::string operator()(double rate) const;

 private:
  double unit_ = 1;
  std::string_view suffix_;
  int decimals_ = 0;
};

// For a rate that stands alone.
inline std::string FormatRate(double rate) { return RateFormat(rate)(rate); }

std::string FormatPercent(double percent, int decimals = 1);

// "cores", "threads" or "page-faults/s".
std::string UnitOf(bool in_cores, const std::string& event);

}  // namespace profd::client
