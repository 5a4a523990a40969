// tests/drill has the incidents and their right answers.
#include <gtest/gtest.h>

#include "support/child.h"
#include "support/paths.h"

namespace profd::test {
namespace {

void Drill(const Argv& arguments) {
  const Outcome outcome =
      Child(Argv{SourcePath("tests/drill/drill.py"), "--bin", BuildPath("bin")} + arguments)
          .Wait(kHour);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  std::cout << outcome.out;
}

TEST(Drill, QuietAFewIncidents) { Drill({"redis_keys", "java_monitor", "full_pipe"}); }

TEST(FullDrill, QuietAllIncidents) { Drill({}); }

TEST(FullDrill, QuietHalfAnHourOfSteadyLoad) { Drill({"--steady", "30"}); }

}  // namespace
}  // namespace profd::test
