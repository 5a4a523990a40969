// One Top or Diff from those of several hosts. Rates add up, and each line lists its hosts.
#pragma once

#include <string>
#include <vector>

#include "profd/v1/summary.pb.h"

namespace profd {

template <typename Summary>
struct OfHost {
  std::string host;
  Summary summary;
};

// There is at least one, and all are of one event. Ask each host for many more rows than
// `options.limit`, since a row that a host leaves out counts as nothing. Processes of one name,
// script and user share a row, and each vital sign is that of the host where it is highest.
v1::Top MergeTops(const std::vector<OfHost<v1::Top>>& tops, const v1::TopOptions& options);

// Growth on one host does not cancel shrinkage on another.
v1::Diff MergeDiffs(const std::vector<OfHost<v1::Diff>>& diffs, uint32_t limit);

}  // namespace profd
