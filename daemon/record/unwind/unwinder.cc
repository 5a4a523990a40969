#include "daemon/record/unwind/unwinder.h"

#include <algorithm>
#include <array>

#include "daemon/base/huge_page.h"
#include "daemon/record/binaries/image.h"
#include "daemon/record/unwind/cursor_arm64.h"
#include "daemon/record/unwind/cursor_x86_64.h"
#include "lib/base/prefetch.h"

namespace profd {
namespace {

// A frame pointer in code without rules may be any value, and so may a scratch register after a
// call. What either of these or a derived rule leads to may only look like a return address. Such a
// frame stands once the walk has gone on from it: by this many rules, by another such guess, or to
// the thread's entry.
constexpr size_t kStepsToConfirm = 3;

// The mapping that the walk is in.
struct Place {
  const Mapping* mapping = nullptr;
  uint64_t start = 0;
  uint64_t size = 0;
  uint64_t bias = 0;
  const RuleTable* table = nullptr;  // Null where no rules are to be had.
  bool waiting = false;

  [[gnu::always_inline]] bool MoveTo(uint64_t address, const AddressSpace& space) {
    if (address - start < size) return true;
    mapping = space.Find(address);
    if (mapping == nullptr) return false;
    start = mapping->start;
    size = mapping->end - start;
    bias = start - mapping->file_offset;
    table = nullptr;

    const Binary& binary = *mapping->binary;
    if (Image* image = binary.image.get()) {
      image->used = true;
      if (image->state == Image::State::kReady) table = &image->table;
      waiting = table == nullptr && image->state != Image::State::kUnavailable;
    } else {
      const BinaryKind kind = binary.file->kind;
      waiting = binary.state != Binary::State::kSettled &&
                (kind == BinaryKind::kFile || kind == BinaryKind::kVdso);
    }
    return true;
  }
};

// Starts on the cache misses of the next frames. `fetched_to` is a stack address, for one walk.
[[gnu::always_inline]] inline void FetchStack(const auto& cursor, uint64_t& fetched_to) {
  constexpr uint64_t kFetched = 768;
  const uint64_t sp = cursor.sp();
  const std::string_view ahead = cursor.stack().Between(std::max(sp, fetched_to), sp + kFetched);
  for (size_t at = 0; at < ahead.size(); at += 64, fetched_to = sp + kFetched) {
    Prefetch(&ahead[at]);
  }
}

}  // namespace

// The rules at recent addresses.
struct Unwinder::Cache : InHugePage {
  static constexpr int kBits = 16;
  struct alignas(32) Entry {
    uint64_t table = 0;
    uint64_t offset = 0;
    PackedRule rule{};
  };

  static size_t IndexOf(const RuleTable& table, uint64_t offset) {
    return (offset ^ table.id()) * 0x9e3779b97f4a7c15 >> (64 - kBits);
  }

  template <typename Cursor, typename Rule = Cursor::Rule>
  Rule RuleFor(const Cursor& cursor, const Place& place) {
    if (place.table == nullptr || place.table->machine() != Rule::kMachine) return {};
    const RuleTable& table = *place.table;
    const uint64_t offset = cursor.ip() - place.bias;
    // A call may be its function's last instruction, and so may a system call.
    if (!cursor.interrupted()) return RuleBefore<Rule>(table, offset);
    const Rule rule = RuleBefore<Rule>(table, offset + 1);
    const bool past_end = rule.kind == Rule::Kind::kNone && cursor.InSystemCall();
    return past_end ? RuleBefore<Rule>(table, offset) : rule;
  }

  template <typename Rule>
  Rule RuleBefore(const RuleTable& table, uint64_t offset) {
    Entry& entry = entries[IndexOf(table, offset)];
    if (entry.offset != offset || entry.table != table.id()) {
      entry = {table.id(), offset, Pack(table.Find<Rule>(offset - 1))};
    }
    return std::bit_cast<Rule>(entry.rule);
  }

  std::array<Entry, size_t{1} << kBits> entries;
  static_assert(sizeof entries == kBytes);
};

uint64_t UnwindRegisterMask() {
#if defined(__x86_64__)
  return x86_64::kRegisterMask;
#elif defined(__aarch64__)
  return arm64::kRegisterMask;
#else
  return 0;
#endif
}

Unwinder::Unwinder() : cache_(std::make_unique<Cache>()) {}
Unwinder::~Unwinder() = default;

UnwindResult Unwinder::Unwind(const UserState& state, const AddressSpace& space,
                              std::vector<LiveFrame>& frames) {
  // Every build has both, so that the tests and fuzzers of one machine reach them.
  if (x86_64::Cursor::Accepts(state)) return Walk<x86_64::Cursor>(state, space, frames);
  if (arm64::Cursor::Accepts(state)) return Walk<arm64::Cursor>(state, space, frames);
  return {StackEnd::kNoRules};
}

template <typename Cursor>
UnwindResult Unwinder::Walk(const UserState& state, const AddressSpace& space,
                            std::vector<LiveFrame>& frames) {
  Cursor cursor(state);
  if (state.resume_from != nullptr) cursor.MoveTo(*state.resume_from);
  Place place;
  uint64_t fetched_to = 0;
  FetchStack(cursor, fetched_to);
  const bool mapped = place.MoveTo(cursor.ip(), space);
  if (!mapped && state.resume_from != nullptr) return {StackEnd::kUnmapped};
  const auto stops = [&] {
    return state.stop_at_jit && cursor.has_sp() &&
           place.mapping->binary->file->kind == BinaryKind::kAnonymous;
  };
  const auto stop = [&]() -> UnwindResult {
    return {StackEnd::kNoRules, nullptr, cursor.registers(), cursor.stack().base()};
  };
  const auto append = [&] {
    frames.push_back({place.mapping, cursor.ip()});
    if (state.stack_pointers == nullptr) return;
    state.stack_pointers->resize(frames.size());
    state.stack_pointers->back() = cursor.has_sp() ? cursor.sp() : 0;
  };
  if (mapped && stops()) return stop();
  append();
  if (!mapped) return {StackEnd::kUnmapped};
  // The sampled address is seldom in the cache.
  if (place.table != nullptr) place.table->FetchAhead(cursor.ip() - place.bias);

  size_t depth = 1;
  size_t guessed_at = 0;  // The depth at which the latest guess was made.
  const auto cut_short = [&](StackEnd end, const Mapping* waits_for = nullptr) -> UnwindResult {
    if (guessed_at != 0 && depth - guessed_at <= kStepsToConfirm) {
      frames.resize(frames.size() - (depth - guessed_at));
      if (end == StackEnd::kUnmapped) end = StackEnd::kNoRules;
    }
    return {end, waits_for, std::nullopt, cursor.stack().base()};
  };
  for (;; ++depth) {
    if (place.waiting) return cut_short(StackEnd::kRulesNotReady, place.mapping);
    const auto rule = cache_->RuleFor(cursor, place);
    FetchStack(cursor, fetched_to);
    bool is_guess = rule.kind == Cursor::Rule::Kind::kNone;
    switch (cursor.Advance(rule)) {
      case Step::kDone:
        break;
      case Step::kAssumed:
        is_guess = true;
        break;
      case Step::kAtEntry:
        return {StackEnd::kWhole};
      case Step::kBeyondCopy:
        return cut_short(StackEnd::kStackTooShort);
      case Step::kStuck:
        return cut_short(StackEnd::kNoRules);
    }
    if (!place.MoveTo(cursor.ip(), space)) {
      return cut_short(is_guess ? StackEnd::kNoRules : StackEnd::kUnmapped);
    }
    if (depth == kMaxUserFrames) return {StackEnd::kTooDeep};
    if (stops()) return stop();
    if (is_guess) guessed_at = depth;
    append();
  }
}

}  // namespace profd
