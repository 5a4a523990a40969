#include "daemon/lifecycle/reload.h"

#include <gtest/gtest.h>

namespace profd::test {
namespace {

using Keys = std::vector<std::string>;

TEST(Reload, DefersWhatNeedsARestartAndAppliesTheRest) {
  Config loaded;
  loaded.state_dir = "/srv/profd";
  loaded.buffer.max_age = kMinute;
  const ReloadPlan plan = PlanReload({}, loaded);
  EXPECT_EQ(plan.applied, Keys{"buffer.max_age"});
  EXPECT_EQ(plan.deferred, Keys{"state_dir"});
  EXPECT_EQ(plan.config.state_dir, Config().state_dir);
}

TEST(Reload, ATokenMeantForTlsIsNotServedOnTheOldPlainListener) {
  const Config running{.http = {.listen = "0.0.0.0:9100"}};
  const Config loaded{.http = {"0.0.0.0:9100", "/token", {"/cert", "/key"}, "/read-token"}};
  EXPECT_EQ(PlanReload(running, loaded).config.http.read_token_file, "");
  EXPECT_EQ(PlanReload(running, loaded).config.http.token_file, "");
  // Taking a token away is always safe.
  EXPECT_EQ(PlanReload(loaded, running).applied, (Keys{"http.token_file", "http.read_token_file"}));
}

}  // namespace
}  // namespace profd::test
