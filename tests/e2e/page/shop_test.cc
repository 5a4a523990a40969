// One recording whose every sample is known, in a daemon's history. The saved page and the served
// one must pass the same checks.
#include <fmt/core.h>

#include <random>

#include "e2e/page/stage.h"

namespace profd::test {
namespace {

void CheckBothPages(const std::function<void(Scene&)>& play, const std::string& check) {
  Daemon daemon;
  const Argv window = Stage(daemon, play);
  const Ui ui(daemon, window);
  const std::string saved = "file://" + daemon.Snapshot(window, "page.html") +
                            ui.address().substr(ui.address().find('#'));
  for (const std::string& page : {saved, ui.address()}) {
    const Outcome outcome = RunCommand(CheckCommand("shop_checks.mjs", check, page, daemon));
    EXPECT_EQ(outcome.status, 0) << page << "\n" << outcome.err;
  }
}

class Shop : public testing::TestWithParam<const char*> {};

TEST_P(Shop, InTheBrowser) { CheckBothPages(PlayShop, GetParam()); }

INSTANTIATE_TEST_SUITE_P(Page, Shop,
                         testing::Values("findingLeadsToHolder", "thinlySpreadGrowth",
                                         "baselineInHole", "compareKeepsRange", "tableFollowsZoom",
                                         "stepsAreUndone", "searchIsLiteral", "narrowWindow",
                                         "keyboard", "emptyViewsSayWhy", "smallThings",
                                         "groupsAndFilters", "functionDetails", "singleSample"),
                         [](const auto& one) { return one.param; });

// Changes of every size, in bursts and in waits too.
void PlayAtRandom(uint64_t seed, Scene& scene) {
  std::mt19937_64 random(seed);
  const auto below = [&](uint64_t limit) { return static_cast<int32_t>(random() % limit); };
  for (Nanos time = 50 * kMillisecond; time < kStagedLength; time += 100 * kMillisecond)
    scene.writer().waits().AddPass(time);
  for (int i = 0; i < 60; ++i) {
    const int32_t program = below(5);
    Load load{.comm = fmt::format("app{}", program),
              .stack = fmt::format("main;part_{};step_{};leaf_{}", below(3), below(4), below(6)),
              .cores = 0.02 + below(30) / 100.0,
              .to = kStagedLength,
              .pid = 100 + program,
              .tid = 1000 + i};
    if (i % 3 == 0) {
      load.from = below(50) * kSecond;
      load.to = load.from + (1 + below(10)) * kSecond;
    }
    if (i % 4 != 0) {
      scene.Play(load);
      continue;
    }
    load.stack += ";k:schedule";
    scene.PlayWait(load,
                   i % 8 == 0 ? WaitKind{WaitReason::kDisk} : WaitKind{WaitReason::kPoll, true});
  }
}

TEST(Page, AgreesWithDiffOnRandomLoads) {
  for (const uint64_t seed : {1, 2}) {
    SCOPED_TRACE(seed);
    CheckBothPages(std::bind_front(PlayAtRandom, seed), "agreesWithDiff");
  }
}

TEST(Page, WorksInFirefox) {
  Daemon daemon;
  const Ui ui(daemon, Stage(daemon, PlayShop));
  OutputOf({"node", SourcePath("tests/e2e/page/firefox.mjs"), ui.address()});
}

// With $PROFD_SCREENSHOTS, it leaves a picture of every view in that folder.
TEST(Page, DrawsEveryViewInBothThemes) {
  Daemon daemon;
  const Ui ui(daemon, Stage(daemon, PlayShop));
  OutputOf(CheckCommand("shop_checks.mjs", "everyView", ui.address(), daemon));
}

}  // namespace
}  // namespace profd::test
