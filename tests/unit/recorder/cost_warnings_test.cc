#include "daemon/record/pipeline/cost_warnings.h"

#include <gtest/gtest.h>

#include <numeric>

namespace profd {
namespace {

TEST(CostWarnings, NameEachUserWhoseBinariesWait) {
  CostReport cost;
  EXPECT_TRUE(CostWarnings(cost, 0.02).empty());
  cost.overdrawn = {0, 12345};
  EXPECT_TRUE(CostWarnings(cost, 0.02)
                  .at(0)
                  .starts_with("the new binaries of user 0, user 12345 are read late"));
}

TEST(CostWarnings, CountTheUsersOfALongList) {
  CostReport cost;
  cost.overdrawn.resize(100);
  std::iota(cost.overdrawn.begin(), cost.overdrawn.end(), 1);
  EXPECT_NE(CostWarnings(cost, 0.02).at(0).find("user 16 and 84 more are"), std::string::npos);
}

}  // namespace
}  // namespace profd
