// Code that a program has replaced with anonymous huge pages.

#include <algorithm>
#include <filesystem>
#include <optional>

#include "life.h"

namespace profd::test {
namespace {

enum class Moved { kBeforeTheDaemon, kAfterTheDaemon };

struct Count {
  size_t all = 0;
  size_t named = 0;
  size_t with_caller = 0;
};

Count Record(const std::string& mode, Moved moved, bool deleted = false) {
  std::optional<Daemon> daemon;
  if (moved == Moved::kAfterTheDaemon) daemon.emplace();
  const TempDir dir;
  const std::string program = dir.Copy(WorkloadPath("huge_text"), "huge_text");
  Life life({mode}, program);
  const auto step = [&](int lines) {
    life.Go();
    EXPECT_TRUE(Eventually([&] { return std::ranges::count(life.child().out(), '\n') == lines; }));
  };
  step(2);
  if (deleted) std::filesystem::remove(program);
  if (!daemon) daemon.emplace();
  step(3);
  Count count;
  const Argv pid = {"--pid", std::to_string(life.pid())};
  for (const ScriptSample& sample : PerfScript(SnapshotOfAll(*daemon, pid))) {
    if (!sample.InUserMode()) continue;
    ++count.all;
    if (sample.frames[0].symbol != "hot_huge") continue;
    ++count.named;
    count.with_caller += sample.HasSymbol("main");
  }
  EXPECT_GT(count.all, 50);
  return count;
}

void ExpectWhole(const Count& count) {
  EXPECT_GT(count.named, count.all * 9 / 10);
  EXPECT_EQ(count.with_caller, count.named);
}

TEST(HugeText, HasItsFilesNamesAndRules) { ExpectWhole(Record("copy", Moved::kAfterTheDaemon)); }

TEST(HugeText, HasThemInAProcessOlderThanTheDaemon) {
  ExpectWhole(Record("copy", Moved::kBeforeTheDaemon));
}

TEST(HugeText, HasThemAfterMremap) {
  ExpectWhole(Record("moved", Moved::kBeforeTheDaemon));
  ExpectWhole(Record("moved", Moved::kAfterTheDaemon));
}

TEST(HugeText, HasThemAfterItsFileIsDeleted) {
  ExpectWhole(Record("copy", Moved::kBeforeTheDaemon, true));
}

TEST(HugeText, OtherCodeInItsPlaceIsNotNamed) {
  EXPECT_EQ(Record("other", Moved::kBeforeTheDaemon).named, 0);
  EXPECT_EQ(Record("other", Moved::kAfterTheDaemon).named, 0);
}

TEST(HugeText, ACopyThatCanChangeUnseenIsNotNamed) {
  EXPECT_EQ(Record("writable", Moved::kAfterTheDaemon).named, 0);
}

}  // namespace
}  // namespace profd::test
