// A JVM is read after its samples were taken. These are the changes that may come between.
#include <fmt/format.h>

#include "lib/base/units.h"
#include "support/check.h"
#include "support/fake_jvm.h"

namespace profd::test {
namespace {

constexpr char kWhole[] = "a.Price.of:5 a.Shop.sell:3 a.Main.main:5 ";

class LateReading : public testing::Test {
 protected:
  LateReading() { memory_.Compile(sell_, price_, 1); }

  std::string Read(Nanos sampled = MonotonicNow()) {
    const JavaSample sample{sampled, {FakeJvm::kSite, FakeJvm::kStack}, {FakeJvm::kStack, stack_}};
    const std::vector<JavaStack> stacks = Must(jvm_.Read(memory_, {&sample, 1}, kMiB));
    std::string names;
    for (const JavaStack::Run& run : stacks.at(0).runs) {
      for (const RuntimeFrame& frame : run.frames) {
        names += fmt::format("{}:{} ", frame.function->binary->file->path, frame.line);
      }
    }
    return names;
  }

  FakeJvm memory_;
  const FakeJvm::Method sell_ = memory_.AddMethod("a/Shop", "sell");
  const FakeJvm::Method price_ = memory_.AddMethod("a/Price", "of");
  const FakeJvm::Method main_ = memory_.AddMethod("a/Main", "main");
  std::string stack_ = FakeJvm::StackUnder(main_);
  Jvm jvm_{FakeJvm::kStructs, FakeJvm::kTypes};
};

TEST_F(LateReading, NamesInlinedCompiledAndInterpretedFrames) { EXPECT_EQ(Read(), kWhole); }

TEST_F(LateReading, TakesNoNameFromAFreedSymbol) {
  memory_.Put<uint16_t>(main_.name, 0);
  EXPECT_EQ(Read(), "a.Price.of:5 a.Shop.sell:3 [unknown method]:0 ");
}

TEST_F(LateReading, TakesNoNameFromMemoryThatWasFreedWithItsClass) {
  const Nanos sampled = MonotonicNow();
  memory_.Put(FakeJvm::kUnloads, 1);
  memory_.Put(main_.klass, memory_.AddSymbol("secret"));
  EXPECT_EQ(Read(sampled).find("secret"), std::string::npos);
}

TEST_F(LateReading, TakesNoNameThroughAnyStalePointer) {
  const uint64_t secret = memory_.AddSymbol("secret");
  const uint64_t pointers = memory_.AddWords({secret, secret, secret, secret, secret, secret});
  const uint64_t chain = memory_.AddWords({pointers, pointers, pointers, pointers});
  for (const uint64_t stale : {secret, pointers, chain, memory_.AddWords({chain, chain})}) {
    stack_ = FakeJvm::StackUnder({.address = stale});
    EXPECT_EQ(Read(), "a.Price.of:5 a.Shop.sell:3 [unknown method]:0 ");
  }
}

TEST_F(LateReading, GivesASampleNoCodeThatCameAfterIt) {
  ASSERT_EQ(Read(), kWhole);
  const Nanos sampled = MonotonicNow();
  memory_.Compile(price_, sell_, 2);
  EXPECT_EQ(Read(sampled), "[unknown method]:0 a.Main.main:5 ");
  EXPECT_EQ(Read(), "a.Shop.sell:5 a.Price.of:3 a.Main.main:5 ");
}

TEST_F(LateReading, NamesNewCodeAtAReturnAddressThatTheOldDidNotHave) {
  memory_.Put<int32_t>(FakeJvm::kBlob + 112, 16);
  Read();
  const Nanos sampled = MonotonicNow();
  memory_.Compile(sell_, price_, 2);
  EXPECT_EQ(Read(sampled), kWhole);
}

TEST_F(LateReading, KeepsTheNamesOfClassesThatOutliveAnUnloading) {
  ASSERT_EQ(Read(), kWhole);
  const Nanos sampled = MonotonicNow();
  memory_.Put(FakeJvm::kUnloads, 1);
  EXPECT_EQ(Read(sampled), kWhole);
}

TEST_F(LateReading, NamesTheLastSamplesOfAJvmThatHasExited) {
  ASSERT_EQ(Read(), kWhole);
  memory_.bytes.clear();
  EXPECT_EQ(Read(), kWhole);
}

TEST_F(LateReading, RemembersNothingFalseOfAReadingThatRanOutOfPages) {
  ASSERT_EQ(Read(), kWhole);
  memory_.Compile(sell_, price_, 2);
  for (int pages = 0; pages < 40; ++pages) {
    memory_.pages = pages;
    EXPECT_EQ(Read(), "");
  }
  memory_.pages = 60'000;
  Read();
  EXPECT_EQ(Read(), kWhole);
}

TEST_F(LateReading, RefusesABuildThatLacksAField) {
  memory_.bytes.replace(memory_.bytes.find("_pool_holder"), 1, "x");
  EXPECT_EQ(jvm_.Read(memory_, {}, kMiB).error().message,
            "its build of HotSpot does not describe ConstantPool::_pool_holder");
}

}  // namespace
}  // namespace profd::test
