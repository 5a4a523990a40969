// The names in a window that are nearest to one that was typed and matched nothing.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace profd {

struct Profile;

// Holds a bounded number of names, and gives them Printable.
class NameCounts {
 public:
  void Add(std::string_view name, uint64_t samples);
  bool empty() const { return samples_.empty(); }

  // "the busiest in the window: a, b, c"
  std::string DescribeBusiest() const;
  // "the nearest in the window: a, b, c" or "the window has none"
  std::string DescribeNearest(std::string_view typed) const;

 private:
  std::map<std::string, uint64_t> samples_;
};

NameCounts CountFunctions(const Profile& profile);

}  // namespace profd
