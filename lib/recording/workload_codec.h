// The workload vitals of a segment, to and from bytes. docs/formats.md describes the encoding.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "lib/recording/dictionary.h"
#include "lib/recording/segment.h"
#include "lib/recording/workload_vitals.h"

namespace profd {

// Each cgroup's latest row, as it is stored. The next one holds only what differs.
using LatestCgroupRows = std::map<uint32_t, std::array<uint64_t, 11>>;

// For the blocks of one segment, in order.
class WorkloadEncoder {
 public:
  // Readings come in time order, and not before the end of the last sealed block.
  void Add(WorkloadVitals vitals) { staged_.push_back(std::move(vitals)); }

  // The part for the block [begin, until). Empty if that has no readings.
  std::string Preview(Nanos begin, Nanos until) const;
  void Seal(Nanos until);

 private:
  std::vector<WorkloadVitals> staged_;
  LatestCgroupRows latest_;
};

// Visits the readings of [begin, end), with their indexes checked against the dictionary.
Status ReadWorkloadVitals(const Segment& segment, const Dictionary& dictionary, Nanos begin,
                          Nanos end, const std::function<void(const WorkloadVitals&)>& visit);

}  // namespace profd
