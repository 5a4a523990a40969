#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "daemon/record/process/model.h"

namespace profd {

struct LiveExecs {
  Nanos time = 0;
  std::shared_ptr<const Process> parent;  // Its pid is -1 if it is unknown.
  const Cgroup* cgroup = nullptr;         // The parent's.
  std::string_view program;               // Empty for the rest, when there were too many to list.
  uint32_t count = 0;
};

// Counts execs by parent and program, in buckets of up to a tenth of a second. Where a bucket has
// too many of either, the busiest are listed and the others joined, so the total is always exact.
class ExecCounter {
 public:
  static constexpr Nanos kBucket = 100 * kMillisecond;
  static constexpr size_t kMostParents = 24;
  static constexpr size_t kMostPrograms = 40;  // Of all parents together.

  // `may_list` says whether a parent's user has room for it at that time.
  ExecCounter(ProcessModel& model, std::function<bool(Process&, Nanos)> may_list,
              std::function<void(const LiveExecs&)> store)
      : model_(model), may_list_(std::move(may_list)), store_(std::move(store)) {}

  // Call when the model has applied the exec.
  void Count(Nanos time, int32_t pid);

  // Stores the buckets, but lets one wait a little if a parent's cgroup is being read. Returns the
  // time before which none waits.
  Nanos Settle(Nanos drained, bool give_up);

 private:
  using Parent = std::shared_ptr<const Process>;
  struct Tally {
    Parent parent;
    Nanos first = kNever;
    uint32_t total = 0;
    std::vector<std::pair<std::string, uint32_t>> programs;  // They may add up to less.

    void Add(Nanos time, std::string_view program, uint32_t count);
    void Absorb(const Tally& other);
  };
  using Tallies = boost::unordered_flat_map<const Process*, Tally>;
  struct Bucket {
    Nanos begin = 0;
    std::vector<Tally> tallies;  // The busiest first.
  };

  static Tally& TallyOf(Tallies& tallies, const Parent& parent);
  static std::vector<Tally> BusiestFirst(Tallies tallies);
  Parent StarterOf(Parent process) const;
  Parent NearestDescribed(Parent process) const;
  void CloseBucket();
  void Store(Bucket& bucket);

  ProcessModel& model_;
  std::function<bool(Process&, Nanos)> may_list_;
  std::function<void(const LiveExecs&)> store_;
  const Parent unknown_ = ProcessModel::Nameless(-1, -1)->process;
  Nanos open_since_ = 0;
  Tallies open_;
  std::deque<Bucket> closed_;
};

}  // namespace profd
