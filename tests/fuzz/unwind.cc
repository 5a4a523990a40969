// A rule table, and the unwinder over it. The input's parts are a table as the worker returns it,
// rows from which to build one if that is refused, the registers, the kernel's chain and the stack.
#include <algorithm>

#include "daemon/record/binaries/image.h"
#include "daemon/record/unwind/unwinder.h"
#include "fuzz/fuzz.h"
#include "lib/base/bytes.h"
#include "support/rule_tables.h"

namespace profd::fuzz {
namespace {

// Small numbers, which mutations hit often.
constexpr uint64_t kCodeStart = 0x1000;
constexpr uint64_t kMappingBytes = 0x1000;
constexpr uint64_t kStackStart = 0x100;

template <typename Rule>
struct RuleRow {
  uint16_t gap = 0;
  uint16_t size = 0;
  Rule rule;
};

template <typename Rule>
Result<std::string> EncodeRows(std::string_view rows, std::vector<RuleSpan>& spans,
                               std::vector<Rule>& rules) {
  for (ByteReader in(rows); in.rest().size() >= sizeof(RuleRow<Rule>);) {
    const auto row = in.Raw<RuleRow<Rule>>();
    spans.push_back({(spans.empty() ? 0 : spans.back().end()) + row.gap % kMappingBytes,
                     static_cast<uint32_t>(row.size % kMappingBytes + 1),
                     static_cast<uint32_t>(rules.size())});
    rules.push_back(row.rule);
  }
  return test::EncodeRules(spans, rules);
}

// Each row must be found again, from its first byte to its last.
template <typename Rule>
Result<RuleTable> TableOfRows(std::string_view rows) {
  std::vector<RuleSpan> spans;
  std::vector<Rule> rules;
  PROFD_ASSIGN(RuleTable table, RuleTable::Parse(ValueOf(EncodeRows(rows, spans, rules))));
  uint64_t covered = 0;
  for (const RuleSpan& span : spans) {
    Expect(span.start == covered || table.Find<Rule>(span.start - 1) == Rule());
    Expect(table.Find<Rule>(span.start) == rules[span.rule]);
    Expect(table.Find<Rule>(span.end() - 1) == rules[span.rule]);
    covered = span.end();
  }
  Expect(table.Find<Rule>(covered) == Rule());
  return table;
}

// The table's file, JIT code, a file whose rules are on their way, and the first file again.
AddressSpace SpaceWith(RuleTable table) {
  const auto binary = [](BinaryKind kind, std::shared_ptr<Image> image) {
    return std::make_shared<Binary>(Binary{.file = std::make_shared<FileName>(FileName{kind}),
                                           .state = Binary::State::kSettled,
                                           .image = std::move(image)});
  };
  const auto ready = std::make_shared<Image>();
  ready->state = Image::State::kReady;
  ready->table = std::move(table);
  AddressSpace space;
  uint64_t start = kCodeStart;
  for (const auto& mapped :
       {binary(BinaryKind::kFile, ready), binary(BinaryKind::kAnonymous, nullptr),
        binary(BinaryKind::kFile, std::make_shared<Image>()), binary(BinaryKind::kFile, ready)}) {
    space.Map({start, start + kMappingBytes, start == kCodeStart ? 0 : kMappingBytes, mapped});
    start += kMappingBytes;
  }
  return space;
}

bool RunUnwind(std::string_view input) {
  Result<RuleTable> table = RuleTable::Parse(std::string(TakePart(input)));
  const std::string_view rows = TakePart(input);
  const std::string_view given_registers = TakePart(input);
  const bool is_arm64 = given_registers.size() > x86_64::kRegisterCount * sizeof(uint64_t);
  if (!Accepted(table)) {
    table = is_arm64 ? TableOfRows<arm64::UnwindRule>(rows) : TableOfRows<x86_64::UnwindRule>(rows);
  }
  if (!Accepted(table)) return false;
  const AddressSpace space = SpaceWith(*std::move(table));

  // Each in a block of its own size, so that a sanitizer sees any read beyond it.
  const auto exact = [](std::string_view part) { return std::vector(part.begin(), part.end()); };
  std::vector<char> registers = exact(given_registers);
  registers.resize((is_arm64 ? size_t{arm64::kRegisterCount} : size_t{x86_64::kRegisterCount}) *
                   sizeof(uint64_t));
  const std::vector<char> chain = exact(TakePart(input));
  const std::vector<char> stack = exact(input);
  const UserState state{.registers = {registers.data(), registers.size()},
                        .stack = {stack.data(), stack.size()},
                        .frame_pointer_chain = {chain.data(), chain.size()}};

  static Unwinder unwinder;  // As in the daemon, its cache has seen other tables.
  std::vector<LiveFrame> frames;
  const UnwindResult result = unwinder.Unwind(state, space, frames);
  Expect(!frames.empty() && frames.size() <= kMaxUserFrames);
  Expect((result.end == StackEnd::kRulesNotReady) == (result.waits_for != nullptr));
  for (const LiveFrame& frame : frames) {
    // Anything else would be a process's data.
    Expect(frame.mapping == space.Find(frame.address));
    Expect(frame.mapping != nullptr || frames.size() == 1);
  }
  std::vector<LiveFrame> cached;
  Expect(unwinder.Unwind(state, space, cached).end == result.end);
  Expect(std::ranges::equal(frames, cached, {}, &LiveFrame::address, &LiveFrame::address));
  return frames.size() > 1;
}

std::string WordsOf(std::initializer_list<uint64_t> words) {
  std::string bytes;
  for (const uint64_t word : words) PutRaw(bytes, word);
  return bytes;
}

std::vector<std::string> X86Seeds() {
  using namespace x86_64;
  using Kind = UnwindRule::Kind;
  UnwindRule framed{.offset = 16, .kind = Kind::kOffset, .base = kRbp};
  framed.flags = UnwindRule::kFrameRecord;
  framed.saved[0] = UnwindRule::kFrameRecordSlot;
  UnwindRule unusual{.offset = 16, .kind = Kind::kOffset, .index = kRax, .operand = 2};
  unusual.flags = UnwindRule::kUnusualSaves | UnwindRule::kSavesScratch | UnwindRule::kSavedFromRsp;
  unusual.saved_from_register = 1;
  unusual.saved[0] = 0;
  unusual.saved[1] = UnwindRule::kInRegister + kRax;
  const UnwindRule leaves[] = {{},
                               framed,
                               {.offset = 16, .kind = Kind::kOffset},
                               {.offset = 8, .kind = Kind::kPlt, .operand = 4},
                               {.offset = 16, .kind = Kind::kClone},
                               {.kind = Kind::kIndirect},
                               unusual,
                               {.kind = Kind::kReturnInRegister, .operand = kRax},
                               {.kind = Kind::kSignal}};
  const uint64_t leaf = kCodeStart + 8;
  const uint64_t caller = kCodeStart + 0x108;
  const uint64_t entry = kCodeStart + 0x208;
  const std::string registers = WordsOf({caller, 0, 0, 0, 0, 0, kStackStart, kStackStart, leaf});
  const std::string chain = WordsOf({leaf, caller, entry});
  const std::string records = WordsOf({kStackStart + 16, caller, kStackStart + 32, entry});
  const std::string signal_frame = records + std::string(128, '\0') + WordsOf({kStackStart, entry});

  std::vector<std::string> seeds;
  for (const UnwindRule& rule : leaves) {
    std::string rows;
    for (const UnwindRule& each : {rule, framed, UnwindRule{.kind = Kind::kEntry}}) {
      PutRaw(rows, RuleRow<UnwindRule>{0, 0xff, each});
    }
    std::vector<RuleSpan> spans;
    std::vector<UnwindRule> rules;
    const std::string table = ValueOf(EncodeRows(rows, spans, rules));
    const bool signal = rule.kind == Kind::kSignal;
    seeds.push_back(JoinParts({table, "", registers, chain, signal ? signal_frame : records}));
    // With only the first record in the copy, the kernel's chain gives the rest.
    seeds.push_back(
        JoinParts({"", rows, registers, chain, signal ? signal_frame : records.substr(0, 16)}));
  }
  return seeds;
}

std::vector<std::string> UnwindSeeds() {
  using namespace arm64;
  using Kind = UnwindRule::Kind;
  constexpr UnwindRule kFramed{
      16, -8, -16, Kind::kOffset, kSp, UnwindRule::kInSlot, UnwindRule::kSavesFp};
  const uint64_t leaf = kCodeStart + 8;
  const uint64_t caller = kCodeStart + 0x108;
  const uint64_t entry = kCodeStart + 0x208;
  const std::string registers =
      std::string(kFp * sizeof(uint64_t), '\1') + WordsOf({kStackStart, caller, kStackStart, leaf});
  const std::string records = WordsOf({kStackStart + 16, caller, kStackStart + 32, entry});
  const std::string stack = records + std::string(312 - records.size(), '\0') + registers;

  std::vector<std::string> seeds = X86Seeds();
  for (const Kind kind : {Kind::kNone, Kind::kOffset, Kind::kRecord, Kind::kClone, Kind::kSignal}) {
    std::string rows;
    for (const UnwindRule& each :
         {UnwindRule{.kind = kind}, kFramed, UnwindRule{.kind = Kind::kEntry}}) {
      PutRaw(rows, RuleRow<UnwindRule>{0, 0xff, each});
    }
    seeds.push_back(JoinParts({"", rows, registers, WordsOf({leaf, caller, entry}), stack}));
  }
  return seeds;
}

}  // namespace

Target UnwindTarget() { return {"unwind", RunUnwind, UnwindSeeds}; }

}  // namespace profd::fuzz
