#pragma once

#include <algorithm>
#include <map>

#include "lib/query/key_of_largest.h"
#include "lib/query/profile.h"

namespace profd {

// The reasons and holders within one line of an answer. Its names point into the profile.
class WaitMix {
 public:
  void Add(const Profile::Task& task, uint64_t weight) {
    if (task.reason.empty()) return;
    reasons_[task.reason] += weight;
    if (!task.holder.empty()) holders_[task.holder] += weight;
  }

  // Each is the one with the most weight, or empty.
  std::string_view reason() const { return Heaviest(reasons_); }
  std::string_view holder() const { return Heaviest(holders_); }
  size_t holders() const { return holders_.size(); }

 private:
  using Weights = std::map<std::string_view, uint64_t>;

  static std::string_view Heaviest(const Weights& weights) {
    return weights.empty() ? "" : KeyOfLargest(weights);
  }

  Weights reasons_;
  Weights holders_;
};

}  // namespace profd
