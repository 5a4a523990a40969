// The same query gives the same answer from the daemon, a capture and a bundle.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "daemon/keep/history/history.h"
#include "daemon/keep/symbols/table_file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/daemon.h"
#include "support/varied_host.h"

namespace profd::test {
namespace {

using Json = nlohmann::json;

const Argv kSettings = {"sampling.frequency=1", "sampling.stacks=none", "history.max_age=0"};

struct Span {
  Nanos begin = 0;
  Nanos end = 0;

  Argv Options() const {
    const auto typed = [](Nanos time) {
      time += VariedHost::kWallOffset;
      return fmt::format("@{}.{:03}", time / kSecond, time % kSecond / kMillisecond);
    };
    return {"--since", typed(begin), "--until", typed(end)};
  }
};

class SameRows : public testing::TestWithParam<int> {
 protected:
  void SetUp() override {
    daemon_.Stop(SIGTERM);
    const VariedHost host(GetParam());
    const auto history = History::Open(daemon_.state_dir(), {.disk = kGiB, .max_age = kNever}, {});
    for (const Segment& segment : host.segments) {
      for (const auto& block : segment.blocks) {
        history->Add(segment.header, block, block == segment.blocks.back());
      }
    }
    Must(history->Sync());
    Disk disk;
    Must(disk.MakeDirectory(daemon_.state_dir() + "/symbols"));
    for (const auto& [key, bytes] : host.tables) {
      Must(disk.Replace(TablePath(daemon_.state_dir() + "/symbols", key), bytes));
    }
  }

  int Below(int limit) { return static_cast<int>(random_() % limit); }

  // At least a third of it, so that it cannot lie wholly in the recording's gap.
  Span PartOf(const Span& whole) {
    const auto third = static_cast<int>((whole.end - whole.begin) / 3 / kMillisecond);
    return {whole.begin + Below(third) * kMillisecond, whole.end - Below(third) * kMillisecond};
  }

  // Options of different kinds, in any order.
  std::vector<Argv> RandomOptions() {
    const auto some = [&](const char* pattern, int first, int count) {
      return fmt::format(fmt::runtime(pattern), first + Below(count));
    };
    std::vector<Argv> options = {
        {"--pid", some("{},", 100, 6) + some("{},", 100, 6) + some("{}", 100, 6)},
        {"--tid", some("{},", 100, 6) + some("{},", 200, 6) + some("{}", 200, 6)},
        {"--comm", Below(2) == 0 ? "help*" : some("proc{}", 0, 6)},
        {"--user", Below(2) == 0 ? some("user{}", 0, 2) : some("{}", 1000, 2)},
        {"--unit", some("unit{}", 0, 4)},
        {"--cpu", some("0-{}", 0, 3)},
        {"--event", "page-faults"},
        {"--function", Below(2) == 0 ? some("*_f{}", 0, 6) : "new_jit*"},
        {"--no-kernel"}};
    std::ranges::shuffle(options, random_);
    return options;
  }

  Argv RandomQuery() {
    const Argv groupings = {"function", "process", "cgroup", "binary",
                            "thread",   "parent",  "user",   "stack"};
    const size_t choice = queries_++ % (groupings.size() + 4);
    if (choice < groupings.size())
      return {"top", "--json", "--limit", "2000", "--by", groupings[choice]};
    const Argv others[] = {{"top", "--json", "--callers", "*_f1"},
                           {"top", "--json", "--callees", "prog*_f2"},
                           {"snapshot", "--format", "folded", "-o", "-"},
                           {"top", "--json", "--sort", "total"}};
    return others[choice - groupings.size()];
  }

  // Without what only explains an empty answer, since a bundle has fewer names to suggest.
  std::string Answer(const Argv& words) {
    const std::string out = OutputOf(daemon_.Profctl(words));
    if (words.front() == "snapshot") return out;
    Json answer = Json::parse(out);
    answer.erase("now");
    answer.erase("kept_with");
    answer.erase("warnings");
    return answer.dump(1);
  }

  Daemon daemon_{kSettings};
  std::mt19937_64 random_{static_cast<uint64_t>(GetParam())};
  size_t queries_ = 0;
};

TEST_P(SameRows, ComeFromTheDaemonACaptureAndABundle) {
  daemon_.Start(kSettings);
  int with_names = 0;
  for (size_t round = 0; round < 4; ++round) {
    const Span kept = PartOf({VariedHost::kBegin, VariedHost::kEnd});
    const std::vector<Argv> options = RandomOptions();
    Argv kept_filter;
    for (size_t i = 0; i < round % 3; ++i) kept_filter = kept_filter + options[i];
    const Argv keep = Argv{"snapshot"} + kept.Options() + kept_filter;
    const std::string id(Trim(OutputOf(daemon_.Profctl(keep + Argv{"--keep"}))));
    // A bundle of the daemon's window, of the capture, and of another bundle.
    const std::string bundle = daemon_.dir() / "kept.tar.zst";
    const std::string first = daemon_.Snapshot(kept.Options(), "first.tar.zst");
    const Argv makers[] = {keep, {"get", id}, Argv{"snapshot", "-i", first} + kept_filter};
    OutputOf(daemon_.Profctl(makers[(round + GetParam()) % 3] + Argv{"-o", bundle}));

    for (int i = 0; i < 9; ++i) {
      const Span asked = i == 0 ? kept : PartOf(kept);
      Argv query = RandomQuery();
      for (int n = Below(3); n > 0; --n) query = query + options[options.size() - 1 - (i + n) % 6];
      SCOPED_TRACE(
          fmt::format("{} of {}", fmt::join(query + asked.Options(), " "), fmt::join(keep, " ")));
      const std::string expected = Answer(query + asked.Options() + kept_filter);
      with_names += expected.find("_f") != expected.npos ? 1 : 0;
      if (i > 0) query = query + asked.Options();
      EXPECT_EQ(Answer(query + Argv{"--capture", id}), expected);
      EXPECT_EQ(Answer(query + Argv{"-i", bundle}), expected);
    }

    const Argv diff = Argv{"diff", "--json"} + Span{kept.end - 6 * kSecond, kept.end}.Options();
    const std::string expected = Answer(diff + kept_filter);
    EXPECT_EQ(Answer(diff + Argv{"--capture", id}), expected);
    EXPECT_EQ(Answer(diff + Argv{"-i", bundle}), expected);
  }
  EXPECT_GT(with_names, 10);
}

// The recording is of 2023-11-14, from 22:15:00 UTC.
TEST_P(SameRows, ComeForATimeOfDayOnTheDayOfTheSource) {
  daemon_.Start(kSettings);
  const Argv all = Span{VariedHost::kBegin, VariedHost::kEnd}.Options();
  const std::string id(Trim(OutputOf(daemon_.Profctl(Argv{"snapshot", "--keep"} + all))));
  const Argv part = Span{105 * kSecond, 130 * kSecond}.Options();
  for (const Argv& source : {Argv{"--capture", id}, {"-i", daemon_.Snapshot(all, "all.tar.zst")}}) {
    const Argv top = Argv{"top", "--json"} + source;
    EXPECT_EQ(Answer(top + Argv{"--since", "22:15:05Z", "--until", "22:15:30Z"}),
              Answer(top + part));
  }
}

TEST_P(SameRows, ComeForAThreadOfAProcessThatWasKeptByItsName) {
  daemon_.Start(kSettings);
  const Argv all = Span{VariedHost::kBegin, VariedHost::kEnd}.Options();
  const Argv kept = all + Argv{"--comm", "proc1"};
  const std::string id(Trim(OutputOf(daemon_.Profctl(Argv{"snapshot", "--keep"} + kept))));
  const Argv part = Span{VariedHost::kBegin, 130 * kSecond}.Options();
  const Argv top = {"top", "--json", "--comm", "helper1"};
  for (const Argv& source : {Argv{"--capture", id}, {"-i", daemon_.Snapshot(kept, "1.tar.zst")}}) {
    EXPECT_EQ(Answer(top + source + Argv{"--until", part.back()}), Answer(top + part));
    EXPECT_EQ(daemon_.Ctl(Argv{"top", "--comm", "helper2"} + source).status, 2);
  }
}

TEST_P(SameRows, MakeNoChangeIfOnlyOneBundleHasTheKernelsFrames) {
  daemon_.Start(kSettings);
  const Argv all = Span{VariedHost::kBegin, VariedHost::kEnd}.Options();
  const std::string with = daemon_.Snapshot(all, "with.tar.zst");
  const std::string without = daemon_.Snapshot(all + Argv{"--no-kernel"}, "without.tar.zst");
  for (const auto& [one, other] : {std::pair(with, without), std::pair(without, with)}) {
    const Json diff = Json::parse(Answer({"diff", "--json", "-i", one, "--baseline-input", other}));
    EXPECT_EQ(diff["diff"]["changes"], Json::array());
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, SameRows, testing::Values(1, 2, 3));

}  // namespace
}  // namespace profd::test
