// The HTML page in a real browser, on recordings whose every sample is known.
#include <fmt/core.h>

#include "support/child.h"
#include "support/paths.h"
#include "support/scene.h"

namespace profd::test {
namespace {

void CheckInBrowser(Scene& scene, const std::string& check) {
  const TempDir dir;
  const Outcome outcome = RunCommand({"node", SourcePath("tests/e2e/page/saved_checks.mjs"), check,
                                      dir.Write("page.html", scene.Export({ExportFormat::kHtml}))});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  fmt::print("{}", outcome.out);
}

TEST(Page, DraggingRedrawsTheFlameGraphAndEveryControlWorks) {
  Scene scene;
  scene.PlayExactly({.comm = "db", .stack = "main;scan", .to = 10 * kSecond, .pid = 7}, 1000);
  scene.PlayExactly({.comm = "web", .stack = "main;early", .to = 5 * kSecond}, 500);
  scene.PlayExactly({"web", "main;late", 1, 5 * kSecond, 10 * kSecond}, 500);
  scene.PlayExactly({"web", "main;spike", 1, 2 * kSecond, 2200 * kMillisecond, 9}, 200);
  scene.writer().Add(Hole{HoleCause::kLostSamples, kSecond, 1500 * kMillisecond, 3, 42});
  for (int second = 1; second <= 10; ++second) {
    scene.writer().Add(
        Vitals{.time = second * kSecond, .cpu_busy = 25, .io_pressure = second > 6 ? 80.0F : 0});
  }
  scene.Seal(10 * kSecond);
  CheckInBrowser(scene, "interact");
}

TEST(Page, WorksWithoutSamples) {
  Scene scene;
  scene.Seal(kSecond);
  CheckInBrowser(scene, "empty");
}

TEST(Page, WorksWithHalfAMillionSamples) {
  constexpr int kStacks = 50'000;
  constexpr Nanos kLength = 80 * kSecond;
  Scene scene;
  std::mt19937 random(1);
  for (int i = 0; i < kStacks; ++i) {
    // Twenty frames, which branch ever more often toward the leaf.
    std::string stack = "main";
    for (uint32_t depth = 1, function = 0; depth < 20; ++depth) {
      function = (function * 7 + depth + (random() % 40 < depth ? random() % 4 : 0)) % 5000;
      stack += ";function_" + std::to_string(function);
    }
    const Nanos from = (kLength - kSecond) * i / kStacks;
    scene.PlayExactly(
        {fmt::format("service-{}", i % 12), stack, 1, from, from + kSecond, 1 + i % 48}, 10);
  }
  scene.Seal(kLength);
  CheckInBrowser(scene, "large");
}

}  // namespace
}  // namespace profd::test
