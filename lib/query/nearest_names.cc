#include "lib/query/nearest_names.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "lib/base/text.h"
#include "lib/base/typed_text.h"
#include "lib/query/profile.h"
#include "lib/recording/name_pattern.h"

namespace profd {
namespace {

constexpr size_t kMostNames = 20'000;
constexpr size_t kNamesShown = 3;
constexpr size_t kLongestCompared = 256;

std::vector<std::string> BySamples(const std::map<std::string, uint64_t>& names) {
  std::vector<std::string> sorted;
  for (const auto& [name, samples] : names) sorted.push_back(name);
  std::ranges::stable_sort(sorted, std::greater(),
                           [&](const std::string& name) { return names.at(name); });
  return sorted;
}

}  // namespace

void NameCounts::Add(std::string_view name, uint64_t samples) {
  std::string text = Printable(name);
  if (!text.empty() && (samples_.size() < kMostNames || samples_.contains(text))) {
    samples_[std::move(text)] += samples;
  }
}

std::string NameCounts::DescribeBusiest() const {
  std::vector<std::string> busiest = BySamples(samples_);
  busiest.resize(std::min(busiest.size(), kNamesShown));
  return fmt::format("the busiest in the window: {}", fmt::join(busiest, ", "));
}

// Those that contain what was typed come first, and then those that are fewest mistakes away.
std::string NameCounts::DescribeNearest(std::string_view typed) const {
  std::string normal = NormalizeTyped(Printable(typed));
  std::erase(normal, '*');
  std::vector<std::string> rest = BySamples(samples_);
  std::vector<std::string> nearest;
  for (const std::string& name : rest) {
    if (nearest.size() < kNamesShown && NormalizeTyped(name).find(normal) != std::string::npos) {
      nearest.push_back(name);
    }
  }
  std::erase_if(rest, [&](const std::string& name) {
    return name.size() > kLongestCompared || std::ranges::count(nearest, name) > 0;
  });
  while (nearest.size() < kNamesShown && !rest.empty()) {
    std::erase(rest, nearest.emplace_back(NearestName(normal, rest)));
  }
  if (nearest.empty()) return "the window has none";
  return fmt::format("the nearest in the window: {}", fmt::join(nearest, ", "));
}

NameCounts CountFunctions(const Profile& profile) {
  std::vector<uint64_t> below(profile.nodes.size());
  for (const Profile::Row& row : profile.rows) below[row.node] += row.samples;
  std::vector<uint64_t> samples(profile.functions.size());
  for (size_t node = below.size() - 1; node > 0; --node) {
    below[profile.nodes[node].parent] += below[node];
    samples[profile.nodes[node].function] += below[node];
  }
  // Only so many are kept, which should be the hottest.
  std::vector<uint32_t> order(samples.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](uint32_t index) { return samples[index]; });
  NameCounts names;
  for (const uint32_t index : order) {
    names.Add(BriefFunctionName(profile.functions[index].name), samples[index]);
  }
  return names;
}

}  // namespace profd
