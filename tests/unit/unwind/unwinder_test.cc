// The unwinder on made-up stacks, for states that real samples reach too rarely to test.
#include "daemon/record/unwind/unwinder.h"

#include <algorithm>
#include <random>

#include "daemon/record/binaries/image.h"
#include "support/check.h"
#include "support/rule_tables.h"

namespace profd::test {
namespace {

using namespace x86_64;
using Kind = UnwindRule::Kind;
using Words = std::vector<uint64_t>;

constexpr uint64_t kCode = 0x400000;
constexpr uint64_t kJit = 0x900000;
constexpr uint64_t kSp = 0x7ffc0000;
constexpr int8_t kSame = UnwindRule::kUnchanged;

// Functions of 256 bytes, each with one rule. The constants are addresses within them.
enum Function : uint64_t {
  kStart = kCode + 0x10,
  kOneLocal = kStart + 0x100,
  kRecord = kOneLocal + 0x100,
  kPopped = kRecord + 0x100,
  kPlt = kPopped + 0x100,
  kVfork = kPlt + 0x100,
  kClone = kVfork + 0x100,
  kRestorer = kClone + 0x100,
  kByScratch = kRestorer + 0x100,
  kRealigned = kByScratch + 0x100,
  kGoStub = kRealigned + 0x100,
  kBare = kGoStub + 0x100,
};
constexpr UnwindRule kRules[] = {
    {.kind = Kind::kEntry},
    {.offset = 16, .kind = Kind::kOffset},
    {.offset = 16,
     .kind = Kind::kOffset,
     .base = kRbp,
     .flags = UnwindRule::kFrameRecord,
     .saved = {-2, kSame, kSame, kSame, kSame, kSame}},
    {.offset = 8, .kind = Kind::kOffset, .saved = {-2, kSame, kSame, kSame, kSame, kSame}},
    {.offset = 8, .kind = Kind::kPlt, .operand = 11},
    {.kind = Kind::kReturnInRegister, .operand = kRdi},
    {.offset = 8, .kind = Kind::kClone},
    {.kind = Kind::kSignal},
    {.offset = 8, .kind = Kind::kOffset, .base = kRdi},
    {.offset = -8, .kind = Kind::kIndirect, .base = kRbp},
    {.offset = 8, .kind = Kind::kOffset, .flags = UnwindRule::kCallersRecord},
};

std::string_view BytesOf(const Words& words) {
  return {reinterpret_cast<const char*>(words.data()), words.size() * 8};
}

struct Thread {
  uint64_t ip = 0;
  Words stack;
  uint64_t bp = 0;
  uint64_t di = 0;
  uint64_t ax = 1;
  uint64_t cx = 0;
  Words chain;
};

class UnwinderTest : public testing::Test {
 protected:
  UnwinderTest() {
    std::vector<RuleSpan> spans;
    for (uint32_t i = 0; i < std::size(kRules); ++i)
      spans.push_back({0x1000 + i * 0x100, 0x100, i});
    file_->image = std::make_shared<Image>();
    file_->image->table = Must(RuleTable::Parse(Must(EncodeRules(spans, kRules))));
    file_->image->state = Image::State::kReady;
    space_.Map({kCode, kCode + 0x1000, 0x1000, file_});
    space_.Map({kJit, kJit + 0x1000, 0, NewBinary(BinaryKind::kAnonymous)});
  }

  static std::shared_ptr<Binary> NewBinary(BinaryKind kind) {
    return std::make_shared<Binary>(Binary{std::make_shared<FileName>(FileName{kind})});
  }

  std::pair<Words, StackEnd> Unwind(const Thread& thread) {
    Words registers = {thread.ax, 0, thread.cx, 0, 0, thread.di, thread.bp, kSp, thread.ip};
    registers.resize(17);
    std::vector<LiveFrame> frames;
    result_ = unwinder_.Unwind({BytesOf(registers), BytesOf(thread.stack), BytesOf(thread.chain)},
                               space_, frames);
    Words addresses;
    for (const LiveFrame& frame : frames) {
      EXPECT_EQ(frame.mapping, space_.Find(frame.address));
      addresses.push_back(frame.address);
    }
    return {addresses, result_.end};
  }

  void Expect(const Thread& thread, const Words& frames, StackEnd end = StackEnd::kWhole) {
    EXPECT_EQ(Unwind(thread), std::pair(frames, end));
  }

  std::shared_ptr<Binary> file_ = NewBinary(BinaryKind::kFile);
  AddressSpace space_;
  Unwinder unwinder_;
  UnwindResult result_;
};

TEST_F(UnwinderTest, FollowsRulesToTheEntry) {
  Expect({kOneLocal, {0, kRecord, 0, 0, 0, kStart}, kSp + 32}, {kOneLocal, kRecord, kStart});
  Expect({kRealigned, {kSp + 32, 0, 0, kStart}, kSp + 8}, {kRealigned, kStart});
  EXPECT_TRUE(file_->image->used);
}

TEST_F(UnwinderTest, LooksUpCallersBeforeTheirReturnAddress) {
  const uint64_t just_past_start = kCode + 0x100;
  Expect({kOneLocal, {0, just_past_start}}, {kOneLocal, just_past_start});
}

TEST_F(UnwinderTest, TrustsARegisterThatAnEpilogueHasPopped) {
  Expect({kPopped, {kRecord, 0, kStart}, kSp + 8}, {kPopped, kRecord, kStart});
}

TEST_F(UnwinderTest, LeavesAPltEntryBeforeAndAfterItsPush) {
  Expect({kPlt + 6, {kStart}}, {kPlt + 6, kStart});
  Expect({kPlt + 11, {3, kStart}}, {kPlt + 11, kStart});
}

TEST_F(UnwinderTest, KnowsVforkAndBothSidesOfClone) {
  Expect({.ip = kVfork, .stack = {0, kStart}, .di = kOneLocal}, {kVfork, kOneLocal, kStart});
  Expect({kClone, {kStart}}, {kClone, kStart});
  Expect({.ip = kClone, .stack = {kOneLocal}, .ax = 0}, {kClone});
}

TEST_F(UnwinderTest, FindsTheRuleOfASystemCallThatEndsItsFunction) {
  const uint64_t past_end = kBare - 0x10;
  Expect({.ip = past_end, .stack = {kStart}, .cx = past_end}, {past_end, kStart});
}

TEST_F(UnwinderTest, TrustsAScratchRegisterAfterACallOnlyIfTheWalkGoesOn) {
  Expect({.ip = kOneLocal, .stack = {0, kByScratch, kStart}, .di = kSp + 16},
         {kOneLocal, kByScratch, kStart});
  for (const uint64_t clobbered : {kSp + 16, kSp + 8, kSp, uint64_t{7}}) {
    Expect({.ip = kOneLocal, .stack = {0, kByScratch, kOneLocal, 0, 12345}, .di = clobbered},
           {kOneLocal, kByScratch}, StackEnd::kNoRules);
  }
}

TEST_F(UnwinderTest, HasScratchRegistersWhereASignalInterrupted) {
  const uint64_t first_byte = kByScratch - 0x10;
  Words stack(30);
  stack[1] = kRestorer;
  uint64_t* saved = &stack[2 + 5];
  saved[8] = saved[15] = kSp + 29 * 8;  // rdi and rsp.
  saved[16] = first_byte;
  stack[29] = kStart;
  Expect({kOneLocal, stack}, {kOneLocal, kRestorer, first_byte, kStart});
}

TEST_F(UnwinderTest, CrossesGeneratedCodeAndResumes) {
  Expect({kJit, {kSp + 16, kJit + 9, 0, kOneLocal, 0, kStart}, kSp},
         {kJit, kJit + 9, kOneLocal, kStart});
}

TEST_F(UnwinderTest, TakesBackAGuessThatLeadsNowhere) {
  Expect({kBare, {0, kOneLocal, 0, 12345}, kSp}, {kBare}, StackEnd::kNoRules);
  Expect({kBare, {0, kOneLocal, 0, kOneLocal, 0, 12345}, kSp}, {kBare}, StackEnd::kNoRules);
  Expect({kBare, {0, 12345}, kSp}, {kBare}, StackEnd::kNoRules);
  Expect({kBare, {0, kStart}, 0}, {kBare}, StackEnd::kNoRules);
  Expect({kJit, {kSp, kJit + 9}, kSp}, {kJit}, StackEnd::kNoRules);  // A loop.
}

TEST_F(UnwinderTest, NamesWhyAStackEndsEarly) {
  Expect({kOneLocal, {0, kOneLocal, 0}}, {kOneLocal, kOneLocal}, StackEnd::kStackTooShort);
  Expect({kOneLocal, {}}, {kOneLocal}, StackEnd::kStackTooShort);
  Expect({kOneLocal, {0, 12345}}, {kOneLocal}, StackEnd::kUnmapped);
  Expect({12345, {kStart}}, {12345}, StackEnd::kUnmapped);
  EXPECT_EQ(Unwind({kOneLocal, Words(4000, kOneLocal)}),
            std::pair(Words(kMaxUserFrames, kOneLocal), StackEnd::kTooDeep));
}

TEST_F(UnwinderTest, JoinsTheKernelsChainOnlyWhereItProvablyPassed) {
  Thread thread{.ip = kRecord,
                .stack = {kSp + 4096, kRecord + 1},
                .bp = kSp,
                .chain = {kRecord, kRecord + 1, kRecord + 2, kStart}};
  Expect(thread, thread.chain);

  // A function without a frame pointer hides its caller from the kernel.
  thread.chain = {kRecord, kRecord + 1, kOneLocal, kStart};
  Expect(thread, {kRecord, kRecord + 1, kOneLocal}, StackEnd::kStackTooShort);

  thread.chain = {kRecord, kOneLocal, kRecord + 2, kStart};
  Expect(thread, {kRecord, kRecord + 1}, StackEnd::kStackTooShort);
}

TEST_F(UnwinderTest, FollowsTheChainPastGosFramelessStubs) {
  const Words chain = {kGoStub, kRecord, kGoStub, kStart};
  Expect({.ip = kGoStub, .bp = kSp + 4096, .chain = chain}, chain);
}

TEST_F(UnwinderTest, WaitsForRulesThatMayStillCome) {
  const Thread thread{kJit, {0, kOneLocal, 0, kStart}, kSp};
  for (const Image::State state : {Image::State::kAbsent, Image::State::kRequested}) {
    file_->image->state = state;
    Expect(thread, {kJit}, StackEnd::kRulesNotReady);
    EXPECT_EQ(result_.waits_for, space_.Find(kCode));
  }
  file_->image = nullptr;
  Expect(thread, {kJit}, StackEnd::kRulesNotReady);
  file_->state = Binary::State::kSettled;
  Expect(thread, {kJit}, StackEnd::kNoRules);
}

TEST_F(UnwinderTest, KeepsNothingButCodeAddressesFromRandomStacks) {
  std::mt19937_64 random(3);
  const auto word = [&] {
    const uint64_t choices[] = {kCode + random() % 0xc00, kCode + random() % 0xc00,
                                kSp + random() % 80 * 8, kJit, random()};
    return choices[random() % std::size(choices)];
  };
  for (int i = 0; i < 5000; ++i) {
    Thread thread{kCode + random() % 0xc00, Words(64), word(), word()};
    std::ranges::generate(thread.stack, word);
    thread.chain = {thread.ip, word(), word()};
    const Words frames = Unwind(thread).first;
    ASSERT_EQ(frames.at(0), thread.ip);
    for (const uint64_t address : frames) ASSERT_NE(space_.Find(address), nullptr);
  }
}

}  // namespace
}  // namespace profd::test
