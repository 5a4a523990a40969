#include "client/figures.h"

#include <fmt/core.h>

#include <cmath>

#include "lib/base/text.h"
#include "lib/recording/filter.h"

namespace profd::client {
namespace {

std::string FormatFixed(double size, int decimals, std::string_view suffix) {
  const double least = std::pow(10, -decimals);
  const bool little = size > 0 && size < least;
  return fmt::format("{}{:.{}f}{}", little ? "<" : "", little ? least : size, decimals, suffix);
}

}  // namespace

RateFormat::RateFormat(double largest) {
  double size = std::abs(largest);
  for (const std::string_view larger : {"k", "M", "G", "T"}) {
    if (size < (suffix_.empty() ? 10'000 : 1000)) break;
    size /= 1000;
    unit_ *= 1000;
    suffix_ = larger;
  }
  decimals_ = size >= 1000               ? 0
              : size >= 100              ? 1
              : size >= 0.1 || size == 0 ? 2
              : size >= 0.01             ? 3
                                         : 4;
}

std::string RateFormat::operator()(double rate) const {
  return FormatFixed(std::abs(rate) / unit_, decimals_, suffix_);
}

std::string FormatPercent(double percent, int decimals) {
  return FormatFixed(percent, decimals, "%");
}

std::string UnitOf(bool in_cores, const std::string& event) {
  if (IsThreadTime(event)) return "threads";
  return in_cores ? "cores" : Printable(event) + "/s";
}

}  // namespace profd::client
