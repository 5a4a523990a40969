#include <fmt/core.h>

#include <deque>

#include "lib/output/perf_data.h"
#include "rig.h"
#include "simulation/memory_ring.h"
#include "support/paths.h"
#include "support/perf_script.h"

namespace profd::test {
namespace {

constexpr Nanos kRunStart = 1000 * kSecond;

std::string Describe(const TrueSample& sample) {
  std::string text = fmt::format("{} cpu {} {}/{} {} period {} {}", sample.time, sample.cpu,
                                 sample.pid, sample.tid, sample.name, sample.period, sample.cgroup);
  for (const auto& [path, offset] : sample.frames) text += fmt::format(" {}+{:x}", path, offset);
  return text;
}

void ExpectSame(const std::vector<TrueSample>& got, const std::vector<TrueSample>& wanted) {
  const auto [a, b] = std::ranges::mismatch(got, wanted);
  if (a != got.end() && b != wanted.end()) {
    ASSERT_EQ(Describe(*a), Describe(*b));
  }
  ASSERT_EQ(got.size(), wanted.size());
}

class ManyCpus : public testing::TestWithParam<std::tuple<int, uint32_t>> {
 protected:
  ManyCpus() {
    for (int ring = 0; ring < 2 * cpus_; ++ring) {
      const RecordStream::Options options{
          .role = ring % 2 == 1 ? StreamRole::kSamples : StreamRole::kTracking,
          .cpu = ring / 2,
          .largest_record = 256,
          .layout = NaiveHost::kLayout,
          .events = {{0, 0}},
          .clock = [] { return kRunStart; }};
      streams_.push_back(rings_.emplace_back(4096, options).stream());
    }
    unwritten_.resize(rings_.size());
    for (const ScannedProcess& scan : host_.Scan()) rig_.attributor.state().processes.Merge(scan);
  }

  // The host runs ahead of the reader. Each ring shows all that is due, and any amount of what is
  // not, so a sample is often in view long before the mapping that it needs.
  void Round() {
    for (int steps = static_cast<int>(random_() % 200); steps > 0; --steps) host_.Step();
    for (Emitted& record : host_.TakeEmitted()) {
      unwritten_[2 * record.cpu + record.sample].push_back(std::move(record));
    }
    drained_ += static_cast<Nanos>(random_() % (host_.now() - drained_ + 1));
    for (size_t i = 0; i < rings_.size(); ++i) {
      const bool eager = random_() % 4 < (i % 2 == 1 ? 3 : 1);
      for (auto& queue = unwritten_[i]; !queue.empty(); queue.pop_front()) {
        if (queue.front().time > drained_ && !eager) break;
        rings_[i].Write(queue.front().bytes);
      }
    }
    std::ranges::shuffle(streams_, random_);
    DrainInOrder(streams_, drained_, rig_.attributor);
    settled_ = rig_.attributor.Settle(drained_);
    rig_.buffer.Advance(settled_, drained_ + 1);
  }

  Window RandomWindow() {
    rig_.buffer.Publish(settled_);
    const Nanos oldest = rig_.buffer.usage().oldest;
    const Nanos begin = oldest + static_cast<Nanos>(random_() % (settled_ - oldest));
    return Must(rig_.Open(begin, begin + 1 + static_cast<Nanos>(random_() % (settled_ - begin))));
  }

  std::vector<TrueSample> Truth(const Window& window) const {
    const auto at = [&](Nanos time) {
      return std::ranges::lower_bound(host_.samples(), time, {}, &TrueSample::time);
    };
    return {at(window.begin), at(window.end)};
  }

  const int cpus_ = std::get<0>(GetParam());
  std::mt19937_64 random_{std::get<1>(GetParam())};
  NaiveHost host_{std::get<1>(GetParam()), cpus_, kRunStart};
  Rig rig_{kRunStart, {.max_age = 6 * kSecond}, [this] { return static_cast<int>(random_() % 4); }};
  std::deque<MemoryRing> rings_;
  std::vector<RecordStream*> streams_;
  std::vector<std::deque<Emitted>> unwritten_;
  Nanos drained_ = kRunStart;
  Nanos settled_ = kRunStart;
};

TEST_P(ManyCpus, RandomWindowsMatchAModelThatKeepsEverything) {
  size_t compared = 0;
  for (int round = 1; round <= 240; ++round) {
    Round();
    if (round % 12 != 0) continue;
    const Window window = RandomWindow();
    ASSERT_NO_FATAL_FAILURE(ExpectSame(ReadBack(window), Truth(window)));
    EXPECT_TRUE(Must(ReadFacts(window)).holes.empty());
    compared += Truth(window).size();
  }
  EXPECT_GT(compared, 5000);
  EXPECT_GT(rig_.buffer.usage().oldest, kRunStart + 10 * kSecond) << "nothing was evicted";
}

TEST_P(ManyCpus, StockPerfSeesWhatTheModelKept) {
  for (int round = 0; round < 120; ++round) Round();
  rig_.buffer.Publish(settled_);
  const Window window = Must(rig_.Open(settled_ - 5 * kSecond, settled_));
  StringSink sink;
  Symbolizer nameless("", [](const std::string&) { return nullptr; });
  Must(WritePerfData(window, Must(ReadFacts(window)), {}, {}, nameless, sink));
  const TempDir dir;

  std::vector<TrueSample> seen;
  for (const ScriptSample& sample : PerfScript(dir.Write("perf.data", sink.bytes()))) {
    seen.push_back({sample.time, sample.period, sample.cpu, sample.pid, sample.tid, sample.comm});
    for (const ScriptFrame& frame : sample.frames) {
      seen.back().frames.push_back(
          {frame.binary == "[unknown]" ? "" : frame.binary, frame.address});
    }
  }
  std::vector<TrueSample> truth = Truth(window);
  for (TrueSample& sample : truth) sample.cgroup.clear();
  EXPECT_GT(truth.size(), 3000);
  ExpectSame(seen, truth);
}

INSTANTIATE_TEST_SUITE_P(Seeded, ManyCpus,
                         testing::Combine(testing::Values(64, 256), testing::Values(1U, 2U, 3U)));

}  // namespace
}  // namespace profd::test
