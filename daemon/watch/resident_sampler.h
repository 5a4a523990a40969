#pragma once

#include <dirent.h>

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/watch/recent_files.h"
#include "lib/recording/workload_vitals.h"

namespace profd {

// Finds the processes whose resident memory changes, with a bounded amount of work for each sample.
// It follows those that changed lately, and visits the others in turn. It reads statm, which takes
// no lock of the process.
class ResidentSampler {
 public:
  static constexpr size_t kMostReported = 8;
  static constexpr size_t kVisitedInTurn = 24;
  // When the host's memory moves by more than the followed processes explain.
  static constexpr size_t kVisitedInSearch = 1024;

  explicit ResidentSampler(std::string proc);

  // The largest changes first. Each is from the size that was last reported, so slow growth adds
  // up.
  std::vector<WorkloadReading::ResizedProcess> Sample(Nanos now);

 private:
  struct Known {
    uint64_t base = 0;
    Nanos base_at = 0;
    uint64_t size = 0;
    Nanos read_at = 0;
    Nanos changed_at = 0;
    uint64_t pass = 0;
    // Of its directory, if it has no memory, as a kernel thread has not. Otherwise 0.
    uint64_t memoryless_inode = 0;

    uint64_t change() const { return std::max(base, size) - std::min(base, size); }
    bool changed_notably() const;
  };

  std::string PathOf(int32_t pid, const char* file) const;
  int64_t ReadFollowed(Nanos now);
  int64_t ReadHostGrowth();
  bool TakeSearch(Nanos now);
  void VisitOthers(bool searching, Nanos now);
  // Returns whether it read anything.
  bool Visit(int32_t pid, uint64_t inode, Nanos now);
  void EndPass(Nanos now);

  std::string proc_;
  RecentFiles files_;
  std::unique_ptr<DIR, int (*)(DIR*)> listing_;
  boost::unordered_flat_map<int32_t, Known> known_;
  std::vector<int32_t> followed_;
  uint64_t pass_ = 0;
  Nanos pass_began_ = 0;
  Nanos previous_pass_began_ = 0;
  Nanos searches_paid_at_ = 0;
  std::optional<uint64_t> host_anonymous_;
};

}  // namespace profd
