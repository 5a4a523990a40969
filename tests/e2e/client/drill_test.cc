// Drilling into a real recording of one workload.
#include <fmt/core.h>
#include <algorithm>

#include "desk.h"

namespace profd::test {
namespace {

class DrillDown : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(
        Eventually([&] { return Top({"--function", "hot_a"}, ".rows | length > 0") == "true"; }));
  }

  std::string Top(const Argv& options, const std::string& expression) {
    const Outcome top = daemon_.Ctl(Argv{"top", "--json"} + own_ + options);
    return top.status == 0 ? Jq(top.out, ".top | " + expression) : top.err;
  }

  Daemon daemon_{{"sampling.frequency=499"}};
  Child load_{{WorkloadPath("spin_a"), "1000000"}};
  const std::string pid_ = std::to_string(load_.pid());
  const Argv own_ = {"--tid", pid_, "--comm", "sp*_a"};
};

TEST_F(DrillDown, FindsTheThread) {
  EXPECT_EQ(Top({"--by", "thread"}, "[.rows[] | [.name, .tid]]"),
            fmt::format(R"([["spin_a",{}]])", pid_));
}

TEST_F(DrillDown, FindsTheCallerOfAFunction) {
  EXPECT_TRUE(Eventually([&] { return Top({"--callers", "hot_a"}, ".rows[0].name") == "outer"; }));
  EXPECT_EQ(Top({"--callees", "outer"}, ".rows[0].name"), "hot_a");
  EXPECT_EQ(Top({"--by", "stack"}, R"(.rows[0].frames | index("hot_a") - index("main"))"), "2");
}

TEST_F(DrillDown, RefusesNeighboursOfOtherRows) {
  EXPECT_TRUE(Ends(daemon_.Ctl({"top", "--callers", "f", "--by", "user"}), 2, "use --function"));
  EXPECT_TRUE(Ends(daemon_.Ctl({"top", "--callers", "f", "--callees", "g"}), 2, "cannot go with"));
  EXPECT_TRUE(Ends(daemon_.Ctl({"top", "--callees", ""}), 2, "--callees is empty"));
}

TEST_F(DrillDown, GivesPerfTheSamplesThatACaptureCounted) {
  const Outcome kept = daemon_.Ctl(
      Argv{"snapshot", "--keep", "--json", "--function", "hot_*", "--no-kernel"} + own_);
  EXPECT_EQ(Jq(kept.out, ".capture.filter | [.functions, .no_kernel]"), R"([["hot_*"],true])");
  const Desk desk;
  ASSERT_TRUE(Ends(daemon_.Ctl({"get", Jq(kept.out, ".capture.id"), "-o", desk / "perf.data"}), 0));
  const std::string leaves = OutputOf({"perf", "script", "-G", "-F", "ip"}, desk.path());
  EXPECT_EQ(std::to_string(Split(leaves, '\n').size()), Jq(kept.out, ".capture.samples"));
  EXPECT_FALSE(Mentions(leaves, "ffffffff"));
}

TEST_F(DrillDown, FitsTheTerminal) {
  for (const Argv& words : {Argv{"top"}, Argv{"top", "--by", "stack"}}) {
    const std::string text = OutputOf(Argv{"env", "COLUMNS=64"} + daemon_.Profctl(words + own_));
    EXPECT_TRUE(Mentions(Split(text, '\n').at(1), "hot_a"));
    for (const std::string_view line : Split(text, '\n')) {
      EXPECT_LE(std::ranges::count_if(line, [](char byte) { return (byte & 0xc0) != 0x80; }), 64);
    }
  }
}

}  // namespace
}  // namespace profd::test
