// Unwind rules for a Go function on x86-64.
#include <algorithm>
#include <optional>

#include "worker/elf/rule_sources.h"

namespace profd::x86_64 {
namespace {

using Kind = UnwindRule::Kind;
using namespace std::string_view_literals;

constexpr auto kPushFramePointer = "\x55\x48\x89\xe5"sv;  // push %rbp; mov %rsp,%rbp

// The rule for a whole function, where its frame sizes do not tell how to leave it.
std::optional<UnwindRule> SpecialRule(const GoFunction& function) {
  const std::string_view name = function.name;
  if (name == "runtime.sigreturn" || name == "runtime.sigreturn__sigaction") {
    return UnwindRule{.kind = Kind::kSignal};
  }
  if (name == "runtime.sigtramp") return std::nullopt;  // It returns to the above.
  if (function.IsOutermost()) return UnwindRule{.kind = Kind::kEntry};
  // It takes on a goroutine's registers one by one, so none can be relied on.
  if (name == "gogo") return UnwindRule{.kind = Kind::kUnusable};
  return std::nullopt;
}

UnwindRule ByStackPointer(int32_t size) {
  UnwindRule rule{.offset = size + 8, .kind = Kind::kOffset};
  rule.saved.fill(UnwindRule::kLost);
  rule.saved[0] = size > 0 ? UnwindRule::kFrameRecordSlot : UnwindRule::kUnchanged;
  rule.flags = size > 0 ? UnwindRule::kFrameRecord : UnwindRule::kCallersRecord;
  return rule;
}

// How many bytes of a function that checks no stack limit set up its frame pointer. 0 if none do.
size_t PrologueSize(std::string_view code) {
  if (code.starts_with(kPushFramePointer)) return kPushFramePointer.size();
  // Until Go 1.21: sub $n,%rsp; mov %rbp,m(%rsp); lea m(%rsp),%rbp
  const bool older = code.size() >= 14 && code.starts_with("\x48\x83\xec") &&
                     code.substr(4).starts_with("\x48\x89\x6c\x24") &&
                     code.substr(9).starts_with("\x48\x8d\x6c\x24");
  return older ? 14 : 0;
}

// Such as systemstack, asmcgocall and the calls of the vdso. Only the frame pointer leads back to
// the other stack. A function that sets up none gets no rules.
void AddStackSwitcher(GoFrameSizes sizes, uint64_t start, std::string_view code, RuleMap& map) {
  const uint64_t body = start + PrologueSize(code);
  if (body == start) return;
  UnwindRule by_record = ByStackPointer(8);
  by_record.base = kRbp;
  while (const std::optional<GoFrameSizes::Row> row = sizes.Next()) {
    // At either end, it is on the caller's stack with the caller's frame pointer.
    UnwindRule outside = ByStackPointer(0);
    outside.offset += row->size;
    const uint64_t from = row->size == 0 ? row->end : std::clamp(body, row->start, row->end);
    uint64_t to = row->end;
    // Until Go 1.21, the frame pointer is restored before the closing add $n,%rsp; ret.
    if (to - from >= 4 && to - start < code.size() && code[to - start] == '\xc3' &&
        code.substr(to - start - 4).starts_with("\x48\x83\xc4")) {
      to -= 4;
    }
    map.Add(row->start, from, outside);
    map.Add(from, to, by_record);
    map.Add(to, row->end, outside);
  }
}

void AddOrdinary(GoFrameSizes sizes, uint8_t added_flags, uint8_t removed_flags, RuleMap& map) {
  while (const std::optional<GoFrameSizes::Row> row = sizes.Next()) {
    UnwindRule rule = ByStackPointer(row->size);
    rule.flags = (rule.flags | added_flags) & ~removed_flags;
    map.Add(row->start, row->end, rule);
  }
}

}  // namespace

void AddGoFunction(const ElfFile& file, const GoFunction& function, RuleMap& map) {
  const uint64_t start = function.start;
  const uint64_t end = function.end;
  if (const std::optional<UnwindRule> rule = SpecialRule(function)) {
    // A handler "returns" to the trampoline's first byte, and callers are looked up one back.
    return map.Add(rule->kind == Kind::kSignal ? start - 1 : start, end - 1, *rule);
  }
  const GoFrameSizes sizes(function);
  const auto code = [&] { return file.BytesAtAddress(start, end - start); };
  const auto is_since_121 = [&](std::string_view name) {
    return function.name == name && code().starts_with(kPushFramePointer);
  };
  if (is_since_121("runtime.cgocallback")) {
    // It has a frame of the same size on both stacks. The goroutine's, which the sample holds,
    // leads to the Go code that called C, through a marker that earlier releases get wrong.
    AddOrdinary(sizes, 0, 0, map);
  } else if (is_since_121("crosscall2")) {
    // Its frame pointer leads to a second record, which has C's rbp for a return address.
    AddOrdinary(sizes, 0, UnwindRule::kFrameRecord, map);
  } else if (function.writes_sp && function.name != "runtime.sigtramp") {
    AddStackSwitcher(sizes, start, code(), map);
  } else {
    const bool preempts = function.name == "runtime.asyncPreempt";
    AddOrdinary(sizes, preempts ? UnwindRule::kCallerInterrupted : 0, 0, map);
  }
}

}  // namespace profd::x86_64
