#include <gtest/gtest.h>

#include <algorithm>

#include "fuzz/fuzz.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/paths.h"

namespace profd::fuzz {

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

namespace {

class Replay : public testing::TestWithParam<Target> {};

// A seed that is refused would keep the fuzzer at the parser's door.
TEST_P(Replay, SeedsAreAccepted) {
  const std::vector<std::string> seeds = GetParam().seeds();
  ASSERT_FALSE(seeds.empty());
  for (const std::string& seed : seeds) {
    SCOPED_TRACE(Printable(seed.substr(0, 100)));
    EXPECT_TRUE(GetParam().run(seed));
  }
}

std::vector<Target> Targets() {
  return {BundleTarget(),      ContainersTarget(), ElfTarget(),      PerfMapTarget(),
          ProcTextTarget(),    RecordsTarget(),    RuntimesTarget(), SegmentsTarget(),
          StoredFilesTarget(), TimesTarget(),      UnwindTarget(),   WebhookTarget()};
}

INSTANTIATE_TEST_SUITE_P(Fuzz, Replay, testing::ValuesIn(Targets()));

// Each is named TARGET-WHAT.
TEST(Findings, StayFixed) {
  const std::string directory = test::SourcePath("tests/fuzz/findings/");
  const std::vector<Target> targets = Targets();
  for (const std::string& name : test::Must(ListDirectory(directory))) {
    SCOPED_TRACE(name);
    const auto target = std::ranges::find(targets, name.substr(0, name.find('-')), &Target::name);
    ASSERT_TRUE(target != targets.end());
    EXPECT_NO_THROW(target->run(test::Must(ReadFile(directory + name))));
  }
}

}  // namespace
}  // namespace profd::fuzz
