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

void PlayPods(Scene& scene) {
  const std::pair<std::string, Container> programs[] = {
      {"front", {"db11", "app", "app:1", "shop", "web-0"}},
      {"staged", {"2222", "app", "app:2", "staging", "web-0"}},
      {"envoy", {"3333", "proxy", "envoy:1", "shop", "web-0"}},
      {"postgres", {"4444", "db", "postgres:16"}}};
  for (int i = 0; const auto& [comm, container] : programs) {
    ++i;
    scene.PlayExactly({.comm = comm,
                       .stack = comm,
                       .to = kStagedLength,
                       .pid = i,
                       .cgroup = "/kubepods/" + container.id + std::string(60, '0'),
                       .container = container},
                      500 - 100 * i);
  }
}

TEST(Page, ShowsContainersByName) { CheckBothPages(PlayPods, "containersByName"); }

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
