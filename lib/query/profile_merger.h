// Adds up the profiles of several hosts, keeping each row's host.
#pragma once

#include <string>
#include <vector>

#include "lib/base/result.h"
#include "lib/query/accumulator.h"

namespace profd {

namespace v1 {
class SummarizeResponse;
}

class ProfileMerger {
 public:
  // A response that is refused leaves the merge as it was.
  Status Add(const std::string& host, const v1::SummarizeResponse& response);

  // Needs one successful Add.
  Profile Finish();

 private:
  struct EventTotal {
    double weight = 0;
    double samples = 0;
  };

  uint16_t MergeEvent(const Profile::Event& event);

  Accumulator merged_;
  std::vector<EventTotal> totals_;
};

}  // namespace profd
