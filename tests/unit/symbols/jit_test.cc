// From a runtime's files to the name of an address at a moment.
#include <fcntl.h>
#include <fmt/core.h>
#include <algorithm>

#include <random>

#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "lib/symbols/jit_name.h"
#include "support/paths.h"
#include "tables.h"
#include "worker/names/jit_update.h"

namespace profd::test {
namespace {

using Verdict = JitName::Verdict;

// Plays the runtime and the daemon. Times are small numbers.
class JitHistory : public testing::Test {
 protected:
  void Log(Nanos time, uint64_t start, uint64_t size, const std::string& name) {
    map_ += fmt::format("{:x} {:x} {}\n", start, size, name);
    written_ = time;
  }

  void Dump(uint32_t kind, Nanos time, const std::vector<uint64_t>& fields, std::string_view rest) {
    if (dump_.empty()) {
      for (const uint32_t word : {0x4a695444, 1, 40, 62, 0, 1, 0, 0, 0, 0}) PutRaw(dump_, word);
    }
    PutRaw(dump_, kind);
    PutRaw(dump_, static_cast<uint32_t>(24 + 8 * fields.size() + rest.size()));
    PutRaw(dump_, time);
    PutRaw(dump_, uint64_t{0});
    for (const uint64_t field : fields) PutRaw(dump_, field);
    dump_ += rest;
  }

  void Load(Nanos time, uint64_t start, uint64_t size, const std::string& name) {
    Dump(0, time, {start, start, size, 0}, name + '\0' + std::string(size, '\xcc'));
  }

  void Glance(Nanos time) {
    if (!map_.empty()) update_.map.marks.push_back({time, map_.size(), written_});
    if (!dump_.empty()) update_.dump.marks = {{time, dump_.size(), time}};
  }

  void Read(Nanos time, size_t most = kMostGenerations) {
    Glance(time);
    const UniqueFd map = Must(OpenFile(dir_.Write("map", map_), O_RDONLY));
    const UniqueFd dump = Must(OpenFile(dir_.Write("dump", dump_), O_RDONLY));
    const JitUpdate update = DecodeJitUpdate(EncodeJitUpdate(update_));
    table_ = TableOf(Must(UpdateJitSymbols(table_.get(), map.get(), dump.get(), update, most)));
    update_.map.marks.clear();
  }

  // With a "?" if it is undated.
  std::string At(uint64_t address, Nanos time, Nanos checked = 0) const {
    const JitName name = NameJitCode(*table_, address, time, checked);
    return name.function.name + (name.verdict == Verdict::kUndated ? "?" : "");
  }

  TempDir dir_;
  std::string map_;
  std::string dump_;
  Nanos written_ = 0;
  JitUpdate update_;
  TablePtr table_;
};

TEST_F(JitHistory, ALaterLineNamesOnlyLaterSamples) {
  Log(1, 0x100, 0x10, "first");
  Read(10);
  Glance(20);
  Log(25, 0x108, 0x10, "second");
  Read(30);
  EXPECT_EQ(At(0x108, 19), "first");
  EXPECT_EQ(At(0x108, 22), "");
  EXPECT_EQ(At(0x108, 25), "second");
  EXPECT_EQ(At(0x110, 22), "second");
  EXPECT_TRUE(NameJitCode(*table_, 0x108, 5).map_misleads);
  EXPECT_FALSE(NameJitCode(*table_, 0x100, 5).map_misleads);
}

TEST_F(JitHistory, LinesOfOneReadingNameOnlyWhatCameAfterAll) {
  Log(1, 0x100, 0x10, "first");
  Log(5, 0x100, 0x10, "second");
  Read(10);
  EXPECT_EQ(NameJitCode(*table_, 0x100, 3).verdict, Verdict::kInDoubt);
  EXPECT_EQ(At(0x100, 6), "second");
}

TEST_F(JitHistory, ANameIsUndatedBeyondTheLastLookAtTheMap) {
  Log(1, 0x100, 0x10, "only");
  Read(10);
  EXPECT_EQ(At(0x100, 15), "only?");
  EXPECT_EQ(At(0x100, 15, 20), "only");
}

TEST_F(JitHistory, HalfALineShowsThatSilenceIsNoProof) {
  Log(1, 0x100, 0x10, "first");
  map_ += "100 10 sec";
  Read(10);
  EXPECT_EQ(At(0x100, 5, 20), "first?");
  map_ += "ond\n";
  written_ = 30;
  Read(40);
  EXPECT_EQ(At(0x100, 5), "");
  EXPECT_EQ(At(0x100, 35), "second");
}

TEST_F(JitHistory, AMapWrittenOnRequestNamesThePastUndated) {
  update_.late = true;
  Log(50, 0x100, 0x10, "spike");
  Read(60);
  EXPECT_EQ(At(0x100, 5), "spike?");
  map_.clear();
  update_.map.unchanged_at = 85;
  Log(90, 0x100, 0x10, "later");
  Read(100);
  EXPECT_EQ(At(0x100, 5), "spike?");
  EXPECT_EQ(At(0x100, 70), "");
  EXPECT_EQ(At(0x100, 95), "later?");
}

TEST_F(JitHistory, AJitDumpLeavesNoDoubt) {
  Load(10, 0x100, 0x10, "first");
  Load(20, 0x100, 0x10, "second");
  Dump(1, 30, {0x200, 0x100, 0x200, 0x10, 0}, "");
  Log(10, 0x100, 0x10, "first");
  Log(20, 0x100, 0x10, "second");
  Read(40);
  EXPECT_EQ(At(0x100, 19), "first");
  EXPECT_EQ(At(0x100, 20), "second");
  EXPECT_EQ(At(0x200, 29), "");
  EXPECT_EQ(At(0x200, 30), "second");
}

TEST_F(JitHistory, AJitDumpIsReadOnFromHalfARecord) {
  Load(10, 0x100, 0x10, "first");
  Load(20, 0x100, 0x10, "second");
  const std::string whole = dump_;
  dump_.resize(dump_.size() - 3);
  Read(30);
  EXPECT_EQ(At(0x100, 25), "first?");
  dump_ = whole;
  Read(40);
  EXPECT_EQ(At(0x100, 25), "second");
  EXPECT_EQ(table_->header().symbols, 2);
}

TEST_F(JitHistory, GenerationsThatAreDroppedAreLostAndNotRenamed) {
  for (int i = 1; i <= 10; ++i) Load(Nanos{10} * i, 0x100, 0x10, "f" + std::to_string(i));
  Read(200, 6);
  EXPECT_EQ(NameJitCode(*table_, 0x100, 75).verdict, Verdict::kLost);
  EXPECT_EQ(At(0x100, 85), "f8");
}

TEST_F(JitHistory, CodeBeyondTheLimitIsLost) {
  for (uint64_t i = 1; i <= 10; ++i) Log(1, 0x100 * i, 0x10, "f" + std::to_string(i));
  Read(200, 6);
  EXPECT_EQ(NameJitCode(*table_, 0x400, 100).verdict, Verdict::kLost);
  EXPECT_EQ(At(0x500, 100), "f5");
}

TEST_F(JitHistory, ACrowdedAddressCostsAnAnswerABoundedSearch) {
  for (int i = 0; i < 15'000; ++i) Log(1, 0x100, 0x1000 + i % 2, "f");
  Read(10);
  Symbolizer symbolizer("boot", [&](const std::string&) { return table_; });
  uint64_t searched = 0;
  for (uint64_t address = 0x100; address < 0x1100; address += 4) {
    searched += symbolizer.NameJit({}, address, 5).searched;
  }
  EXPECT_LT(searched, 110'000);
  EXPECT_EQ(symbolizer.lacking(), 1);
}

TEST_F(JitHistory, NeverNamesAnotherFunctionOrChangesAnAnswer) {
  struct Run {
    uint64_t address;
    Nanos time;
    std::string truth;
    std::string answered;
  };
  std::mt19937 random(3);
  std::vector<Run> runs;
  std::vector<std::string> memory(512);
  for (Nanos time = 1; time < 3000; ++time) {
    const uint64_t start = random() % (memory.size() - 16);
    const uint32_t step = random() % 100;
    if (step < 15) {
      const uint64_t size = 1 + random() % 16;
      Log(time, start, size, "f" + std::to_string(time));
      std::fill_n(&memory[start], size, "f" + std::to_string(time));
    } else if (step < 22) {
      Glance(time);
    } else if (step >= 24 && !memory[start].empty()) {
      runs.push_back({start, time, memory[start]});
    } else if (step < 24 && !map_.empty()) {
      Read(time);
      for (Run& run : runs) {
        const JitName name = NameJitCode(*table_, run.address, run.time);
        const std::string& text = name.function.name;
        ASSERT_TRUE(text == run.truth || (text.empty() && run.answered.empty())) << run.time;
        ASSERT_EQ(At(name.same_from, name.from), At(name.same_until - 1, name.until - 1));
        run.answered = text;
      }
    }
  }
  EXPECT_GT(std::ranges::count(runs, false, [](const Run& run) { return run.answered.empty(); }),
            runs.size() * 8 / 10);
}

}  // namespace
}  // namespace profd::test
