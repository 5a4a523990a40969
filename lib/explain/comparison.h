// The time of a symptom against the time before it.
#pragma once

#include <optional>

#include "lib/explain/evidence.h"
#include "lib/explain/symptom.h"

namespace profd::explain {

// Mean numbers of threads.
struct Shift {
  double now = 0;
  double usual = 0;

  double growth() const { return now - usual; }
  Shift& operator+=(const Shift& other) { return *this = {now + other.now, usual + other.usual}; }
};

using Selector = std::function<bool(const Activity&)>;

inline Selector InProcess(int32_t pid) {
  return [pid](const Activity& one) { return one.actor->life->pid == pid; };
}

// Where some work grew. Names are empty where there is none.
struct GrownCode {
  std::string function;  // The program's own, where it has one.
  Shift shift;
  std::vector<std::string> callers;  // The nearest, and the one at which the new work starts.
  std::string callee;                // Where most of the time is, if not in the function.
};

class Comparison {
 public:
  // Of a long symptom it takes a part. The evidence must load both spans before any other use.
  Comparison(const Evidence& evidence, const Symptom& symptom);

  const Evidence& evidence() const { return evidence_; }
  const Symptom& symptom() const { return symptom_; }
  Span focus() const { return focus_; }
  Span baseline() const { return baseline_; }

  template <typename KeyOf>
  auto By(const Selector& selects, KeyOf&& key_of) const {
    std::map<std::remove_cvref_t<std::invoke_result_t<KeyOf, const Activity&>>, Shift> shifts;
    for (const auto& [span, side] : {std::pair(focus_, &Shift::now), {baseline_, &Shift::usual}}) {
      evidence_.ForEach(span, [&, field = side](const Activity& activity, double threads) {
        if (selects(activity)) shifts[std::invoke(key_of, activity)].*field += threads;
      });
    }
    return shifts;
  }

  // Whether the symptom's series is of that process. One that was moved is in both cgroups.
  bool IsAbout(const Life& life) const;
  bool IsAbout(const Activity& activity) const { return IsAbout(*activity.actor->life); }

  Shift Total(const Selector& selects) const;
  GrownCode FindGrownCode(const Selector& selects) const;
  // The part of that in stacks with a function that matches any of the patterns.
  Shift Within(const Selector& selects, std::span<const std::string_view> patterns) const;

 private:
  const Evidence& evidence_;
  const Symptom& symptom_;
  Span focus_;
  Span baseline_;
};

// The CPU time of the processes that the symptom is about.
inline Selector RunningWork(const Comparison& comparison) {
  return [&comparison](const Activity& one) { return one.running() && comparison.IsAbout(one); };
}

// Null if there is none.
template <typename Key>
const std::pair<const Key, Shift>* MostGrown(const std::map<Key, Shift>& shifts) {
  const auto most =
      std::ranges::max_element(shifts, {}, [](const auto& entry) { return entry.second.growth(); });
  return most == shifts.end() ? nullptr : &*most;
}

}  // namespace profd::explain
