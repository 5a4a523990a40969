#include "client/command.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/base/typed_text.h"
#include "lib/base/units.h"

namespace profd::client {

Error UsageError(std::string_view message) { return {Code::kInvalidArgument, Printable(message)}; }

std::vector<std::string> Arguments::All(std::string_view name) const {
  const auto found = options.find(name);
  return found == options.end() ? std::vector<std::string>() : found->second;
}

std::string Arguments::Text(std::string_view name, std::string_view fallback) const {
  return Has(name) ? All(name).back() : std::string(fallback);
}

Result<Nanos> Arguments::Duration(std::string_view name, Nanos fallback) const {
  if (!Has(name)) return fallback;
  const auto duration = ParseDuration(Text(name));
  return duration.ok() ? duration : duration.error().Within(name);
}

Result<Nanos> Arguments::WallTime(std::string_view name, Nanos wall_now) const {
  const auto wall_time = ParseWallTime(Text(name), wall_now);
  return wall_time.ok() ? wall_time : wall_time.error().Within(name);
}

Result<int> Arguments::Integer(std::string_view name, int fallback, int least, int most) const {
  if (!Has(name)) return fallback;
  const auto number = ParseInteger<int>(Trim(Text(name)));
  if (number && *number >= least && *number <= most) return *number;
  return UsageError(
      fmt::format("{}: \"{}\" is not a whole number from {} to {}", name, Text(name), least, most));
}

Result<size_t> Arguments::Choice(std::string_view name,
                                 const std::vector<std::string>& choices) const {
  if (!Has(name)) return size_t{0};
  const auto found = std::ranges::find(choices, NormalizeTyped(Text(name)));
  if (found != choices.end()) return static_cast<size_t>(found - choices.begin());
  return UsageError(
      fmt::format("{}: \"{}\" is not one of {}", name, Text(name), fmt::join(choices, ", ")));
}

Status Arguments::Refuse(std::initializer_list<std::string_view> names,
                         std::string_view reason) const {
  for (const std::string_view name : names) {
    if (Has(name)) return UsageError(fmt::format("{} {}", name, reason));
  }
  return {};
}

}  // namespace profd::client
