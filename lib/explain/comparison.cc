#include "lib/explain/comparison.h"

#include "lib/explain/places.h"

namespace profd::explain {
namespace {

constexpr Nanos kLongestFocus = 30 * kSecond;
// A process may start again only after a delay.
constexpr Nanos kAfterEnd = 30 * kSecond;
constexpr Nanos kAroundKill = 4 * kSecond;
// A function stands for the growth if it has this much of it.
constexpr double kLeadingShare = 0.6;

struct Candidate {
  uint32_t function = 0;
  Shift shift;
  double depths = 0;  // Each weighted by its stack's time.
  double heaviest = 0;
  uint32_t node = 0;  // In the stack that grew most.

  double depth() const { return depths / shift.now; }
};

// Each function with its callees.
std::vector<Candidate> Inclusive(const Profile& names, const std::map<uint32_t, Shift>& stacks) {
  std::map<uint32_t, Candidate> functions;
  std::vector<uint32_t> counted_for(names.functions.size());
  for (const auto& [stack, shift] : stacks) {
    size_t depth = 0;
    names.ForEachFunction(stack, [&](uint32_t /*function*/) { ++depth; });
    for (uint32_t node = stack; node != 0; node = names.nodes[node].parent, --depth) {
      const uint32_t function = names.nodes[node].function;
      if (std::exchange(counted_for[function], stack) == stack) continue;
      Candidate& candidate = functions[function];
      candidate.function = function;
      candidate.shift += shift;
      candidate.depths += static_cast<double>(depth) * shift.now;
      if (shift.growth() <= candidate.heaviest) continue;
      candidate.heaviest = shift.growth();
      candidate.node = node;
    }
  }
  std::vector<Candidate> grown;
  for (const auto& [function, candidate] : functions) {
    if (candidate.shift.growth() > 0 && candidate.node != 0) grown.push_back(candidate);
  }
  return grown;
}

}  // namespace

Comparison::Comparison(const Evidence& evidence, const Symptom& symptom)
    : evidence_(evidence), symptom_(symptom), focus_(symptom.span), baseline_(symptom.baseline) {
  if (symptom.standing) {
    focus_.begin = std::max(focus_.begin, focus_.end - kLongestFocus);
    baseline_ = {};
  } else if (symptom.key.signal == Signal::kEnds) {
    focus_.end += kAfterEnd;
    baseline_ = {focus_.begin - kLongestFocus, focus_.begin};
  } else if (symptom.key.signal == Signal::kOomKills) {
    focus_.begin -= kAroundKill;
    baseline_ = {focus_.begin - kLongestFocus, focus_.begin};
  } else if (focus_.length() > kLongestFocus) {
    // Its start is known only to a step.
    focus_.begin += std::min(symptom.step, focus_.length() / 2);
    focus_.end = focus_.begin + kLongestFocus - kSummaryStep;
  } else if (focus_.length() >= 4 * kSummaryStep) {
    // Its first and last second are only partly in it.
    focus_ = {focus_.begin + kSummaryStep, focus_.end - (symptom.ongoing ? 0 : kSummaryStep)};
  }
  // A change may begin in the second before it shows.
  if (baseline_.end == symptom.span.begin && baseline_.length() > 5 * kSecond)
    baseline_.end -= kSecond;
  baseline_.begin = std::max(baseline_.begin, baseline_.end - kLongestFocus);
}

bool Comparison::IsAbout(const Life& life) const {
  const SeriesKey& key = symptom_.key;
  return *life.program == key.program &&
         (key.cgroup.empty() || std::ranges::count(life.cgroups, key.cgroup) > 0);
}

Shift Comparison::Total(const Selector& selects) const {
  return By(selects, [](const Activity& /*activity*/) { return 0; })[0];
}

Shift Comparison::Within(const Selector& selects,
                         std::span<const std::string_view> patterns) const {
  FunctionMatcher matcher(evidence_, patterns);
  return Total(
      [&](const Activity& activity) { return selects(activity) && matcher.In(activity.stack); });
}

GrownCode Comparison::FindGrownCode(const Selector& selects) const {
  const Profile& names = evidence_.names();
  std::vector<Candidate> leading = Inclusive(names, By(selects, &Activity::stack));
  if (leading.empty()) return {};
  double most = 0;
  for (const Candidate& candidate : leading) most = std::max(most, candidate.shift.growth());
  std::erase_if(leading,
                [&](const Candidate& one) { return one.shift.growth() < kLeadingShare * most; });
  std::ranges::stable_sort(leading, std::greater(), &Candidate::depth);
  const auto ownership = [&](const Candidate& one) { return evidence_.OwnershipOf(one.function); };
  const Candidate innermost = *std::ranges::max_element(
      leading, {}, [&](const Candidate& one) { return ownership(one) >= Ownership::kStandard; });

  const Ownership best = ownership(*std::ranges::max_element(leading, {}, ownership));
  std::erase_if(leading, [&](const Candidate& one) { return ownership(one) != best; });
  // A helper that all the code uses says less than the caller that is new.
  const Shift helper = leading.front().shift;
  const auto is_newer = [&](const Candidate& one) {
    return one.shift.usual < std::min(helper.usual / 4, helper.usual - most / 50) &&
           one.shift.growth() > 0.8 * helper.growth();
  };
  if (const auto newer = std::ranges::find_if(leading, is_newer); newer != leading.end())
    leading.erase(leading.begin(), newer);
  const double usual = leading.front().shift.usual;
  std::erase_if(leading, [&](const Candidate& one) { return one.shift.usual > usual + most / 50; });

  const Candidate& chosen = leading.front();
  GrownCode code{names.functions[chosen.function].name, chosen.shift};
  if (ownership(innermost) >= Ownership::kStandard && innermost.depth() > chosen.depth()) {
    code.callee = names.functions[innermost.function].name;
  }
  const std::string outermost = names.functions[leading.back().function].name;
  for (const std::string& caller : {CallerOf(evidence_, chosen.node), outermost}) {
    if (!caller.empty() && caller != code.function && !IsEntryPoint(caller) &&
        std::ranges::count(code.callers, caller) == 0) {
      code.callers.push_back(caller);
    }
  }
  return code;
}

}  // namespace profd::explain
