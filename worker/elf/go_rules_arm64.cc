// Unwind rules for a Go function on arm64. Its return address is at the bottom of its frame, and
// its caller's frame pointer just below that.
#include "worker/elf/rule_sources.h"

namespace profd::arm64 {
namespace {

using Kind = UnwindRule::Kind;

UnwindRule ByStackPointer(int32_t size) {
  if (size == 0) return {.kind = Kind::kOffset};
  return {.offset = size,
          .return_slot = -size,
          .fp_slot = -size - 8,
          .kind = Kind::kOffset,
          .return_register = UnwindRule::kInSlot,
          .flags = UnwindRule::kSavesFp};
}

// Such as systemstack, asmcgocall and the calls of the vdso. Only the frame pointer leads back to
// the other stack.
void AddStackSwitcher(const ElfFile& file, const GoFunction& function, RuleMap& map) {
  constexpr uint32_t kSetFp = 0xd10023fd;        // sub x29, sp, #8
  constexpr uint32_t kRestoreFp = 0xf85f83fd;    // ldur x29, [sp, #-8]
  constexpr uint32_t kRestoreBoth = 0xa97ffbfd;  // ldp x29, x30, [sp, #-8]
  bool has_record = false;
  for (GoFrameSizes sizes(function); const std::optional<GoFrameSizes::Row> row = sizes.Next();) {
    // After an epilogue, the next row with a frame is another path through the body.
    bool by_record = has_record && row->size > 0;
    ByteReader code(file.BytesAtAddress(row->start, row->end - row->start));
    for (uint64_t at = row->start; !code.empty(); at += kInstructionBytes) {
      const auto instruction = code.Raw<uint32_t>();
      map.Add(at, at + kInstructionBytes,
              by_record ? UnwindRule{.kind = Kind::kRecord} : ByStackPointer(row->size));
      if (instruction == kSetFp) has_record = by_record = true;
      if (instruction == kRestoreFp || instruction == kRestoreBoth) by_record = false;
    }
  }
}

bool HasFrame(const GoFunction& function) {
  GoFrameSizes sizes(function);
  return sizes.Next() && sizes.Next();
}

}  // namespace

void AddGoFunction(const ElfFile& file, const GoFunction& function, RuleMap& map) {
  const std::string_view name = function.name;
  // A signal's handler returns to the vdso.
  if (function.IsOutermost() && name != "runtime.sigtramp") {
    return map.Add(function.start, function.end, UnwindRule{.kind = Kind::kEntry});
  }
  // It has a frame of the same size on both stacks, which Go's own tracebacks rely on too.
  if (function.writes_sp && name != "runtime.cgocallback") {
    if (HasFrame(function)) return AddStackSwitcher(file, function, map);
    return map.Add(function.start, function.end, UnwindRule{.kind = Kind::kUnusable});
  }
  const bool faked = name == "runtime.asyncPreempt" || name == "runtime.sigpanic";
  for (GoFrameSizes sizes(function); const std::optional<GoFrameSizes::Row> row = sizes.Next();) {
    UnwindRule rule = ByStackPointer(row->size);
    if (faked) rule.flags |= UnwindRule::kCallerInterrupted;
    map.Add(row->start, row->end, rule);
  }
}

}  // namespace profd::arm64
