#include "lib/recording/narrow_filter.h"

#include <fmt/core.h>

#include <algorithm>

#include <utility>
#include "lib/base/text.h"
#include "lib/recording/name_pattern.h"

namespace profd {
namespace {

class Narrower {
 public:
  Narrower(const Filter& kept, const Filter& asked, std::string_view subject)
      : both_(kept), asked_(asked), subject_(subject) {
    both_.hides_cgroups = !kept.CanMatchCgroups();
  }

  // `has(k, a)` says whether a recording that was kept with the value k can be asked for a.
  template <typename T, typename Has = std::equal_to<>>
  Status Narrow(std::vector<T> Filter::* list, Has has = {}) {
    const std::vector<T>& asked = asked_.*list;
    if (asked.empty()) return {};
    Filter kept;
    kept.*list = std::exchange(both_.*list, asked);
    if ((kept.*list).empty()) return {};

    bool same_values = true;
    for (const T& value : asked) {
      same_values = same_values && std::ranges::count(kept.*list, value) > 0;
      if (std::ranges::any_of(kept.*list, [&](const T& k) { return has(k, value); })) continue;
      Filter lacking;
      lacking.*list = {value};
      return Error{Code::kInvalidArgument,
                   fmt::format("this {} was kept with {}, so it does not have {}", subject_,
                               DescribeFilter(kept), DescribeFilter(lacking))};
    }
    if (!same_values) both_.within.push_back(std::move(kept));
    return {};
  }

  Filter Finish() {
    both_.no_kernel = both_.no_kernel || asked_.no_kernel;
    both_.inlined = both_.inlined || asked_.inlined;
    both_.measure = asked_.measure == Measure::kCpu ? both_.DefaultMeasure() : asked_.measure;
    return std::move(both_);
  }

 private:
  Filter both_;
  const Filter& asked_;
  std::string_view subject_;
};

bool HasCgroup(const std::string& ancestor, const std::string& path) {
  const auto parts = Split(path, '/');
  const auto start = Split(ancestor, '/');
  return start.size() <= parts.size() && std::equal(start.begin(), start.end(), parts.begin());
}

bool HasUnit(const std::string& a, const std::string& b) {
  return a == b || a == b + ".service" || a + ".service" == b;
}

// Only a * of the kept pattern matches a * of the one that is asked for. Two long names are the
// same if the kernel cuts them to the same.
bool HasComm(const std::string& kept, const std::string& asked) {
  return MatchesPattern(kept, asked) || MatchesComm(kept, asked.substr(0, kCommLength));
}

bool ContinuesId(const std::string& start, const std::string& id) {
  return id.starts_with(start) && id.find_first_not_of("0123456789abcdef") == std::string::npos;
}

// Only the samples can tell whether a name and a number are one user.
bool MayHaveUser(const std::string& kept, const std::string& asked) {
  const auto kept_id = ParseInteger<uint32_t>(kept);
  const auto asked_id = ParseInteger<uint32_t>(asked);
  return kept_id && asked_id ? kept_id == asked_id : kept_id || asked_id || kept == asked;
}

}  // namespace

Result<Filter> NarrowFilter(const Filter& kept, const Filter& asked, std::string_view subject,
                            const std::function<bool(const Filter&)>& has_thread) {
  Narrower both(kept, asked, subject);
  PROFD_TRY(both.Narrow(&Filter::pids));
  PROFD_TRY(both.Narrow(&Filter::tids));
  PROFD_TRY(both.Narrow(&Filter::comms, [&](const auto& kept_name, const auto& name) {
    return HasComm(kept_name, name) ||
           (has_thread && has_thread({.comms = {name}, .within = {{.comms = {kept_name}}}}));
  }));
  PROFD_TRY(both.Narrow(&Filter::users, MayHaveUser));
  PROFD_TRY(both.Narrow(&Filter::cgroups, HasCgroup));
  PROFD_TRY(both.Narrow(&Filter::units, HasUnit));
  // Only the recording can tell whether a name and an ID are of one container.
  for (const auto list : {&Filter::containers, &Filter::pods}) {
    PROFD_TRY(both.Narrow(list, [&](const std::string& kept_name, const std::string& name) {
      Filter of_both{.within = {{}}};
      of_both.*list = {name};
      of_both.within.front().*list = {kept_name};
      return MatchesPattern(kept_name, name) || ContinuesId(kept_name, name) ||
             (has_thread && has_thread(of_both));
    }));
  }
  PROFD_TRY(both.Narrow(&Filter::cpus));
  PROFD_TRY(both.Narrow(&Filter::events));
  PROFD_TRY(both.Narrow(&Filter::reasons));
  // Any function may be in a stack with any other.
  PROFD_TRY(both.Narrow(&Filter::functions, [](const auto&, const auto&) { return true; }));
  return both.Finish();
}

}  // namespace profd
