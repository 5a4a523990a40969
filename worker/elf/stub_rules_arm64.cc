// Rules for the arm64 code where a stack begins or a signal interrupts it, which the kernel and C
// libraries leave without CFI, or with CFI that misleads. Each is recognized by its instructions.
#include <dwarf.h>

#include <algorithm>

#include "worker/elf/cfi_functions.h"
#include "worker/elf/rule_sources.h"
#include "worker/elf/stack_effect_arm64.h"

namespace profd::arm64 {
namespace {

using Kind = UnwindRule::Kind;
using namespace std::string_view_literals;

constexpr auto kNop = "\x1f\x20\x03\xd5"sv;
constexpr auto kLandingPad = "\x5f\x24\x03\xd5"sv;  // bti c

// Up to its first jump, or its second call.
void AddEntryPoint(const ElfFile& file, RuleMap& map) {
  constexpr uint64_t kLongest = 128;
  const uint64_t entry = file.header().e_entry;
  const std::vector<RuleMap::Range> gaps = map.Gaps({entry, entry + kLongest});
  if (entry == 0 || gaps.empty() || gaps[0].start != entry) return;
  ByteReader code(file.BytesAtAddress(entry, gaps[0].end - entry));
  bool clears_fp = false;
  uint64_t end = entry;
  for (int calls = 0; !code.empty() && calls < 2;) {
    const auto instruction = code.Raw<uint32_t>();
    end += kInstructionBytes;
    clears_fp |= instruction == 0xd280001d;  // mov x29, #0
    const Flow::Kind flow = FlowOf(instruction).kind;
    calls += flow == Flow::kCall;
    if (flow == Flow::kJump || flow == Flow::kJumpToRegister) break;
  }
  // Some libraries name their first function as their entry point.
  if (clears_fp) map.Add(entry, end, UnwindRule{.kind = Kind::kEntry});
}

// Callers are looked up one byte back, so each of these rules begins before its code.
void AddReturnTargets(const ElfFile& file, RuleMap::Range gap, RuleMap& map) {
  // The signal trampoline of the vdso and of musl: mov x8, #139; svc #0.
  constexpr auto kSigreturn = "\x68\x11\x80\xd2\x01\0\0\xd4"sv;
  const std::string_view code = file.BytesAtAddress(gap.start, gap.end - gap.start);
  if (const size_t at = code.find(kSigreturn); at != std::string_view::npos) {
    map.Add(gap.start + at - 1, gap.start + at + kSigreturn.size() + 1,
            UnwindRule{.kind = Kind::kSignal});
  }
  // makecontext has a coroutine return to __startcontext: mov x0, x19; cbnz x0, setcontext.
  std::string_view next = file.BytesAtAddress(gap.end, 3 * kInstructionBytes);
  if (next.starts_with(kNop) || next.starts_with(kLandingPad)) next.remove_prefix(kNop.size());
  if (next.size() >= 8 && next.starts_with("\xe0\x03\x13\xaa") && next[7] == '\xb5') {
    map.Add(gap.end - 1, gap.end, UnwindRule{.kind = Kind::kEntry});
  }
}

// In glibc's clone and clone3, the child goes on for two instructions under the parent's CFI. It
// then jumps to the function that follows, which has no caller.
void AddClone(const ElfFile& file, uint64_t next_function, RuleMap& map) {
  constexpr auto kCallAndTest = "\x01\0\0\xd4\x1f\0\0\xf1"sv;  // svc #0; cmp x0, #0
  constexpr uint64_t kReach = 64;
  const uint64_t from = next_function - kReach;
  const size_t at = file.BytesAtAddress(from, kReach).rfind(kCallAndTest);
  if (at == std::string_view::npos) return;
  const uint64_t returned = from + at + kInstructionBytes;
  map.Add(returned, returned + 2 * kInstructionBytes, UnwindRule{.kind = Kind::kClone});
}

}  // namespace

std::vector<RuleMap::Range> GapsInCode(const ElfFile& file, const RuleMap& map) {
  std::vector<RuleMap::Range> gaps;
  const auto add = [&](uint64_t start, uint64_t size) {
    std::ranges::copy(map.Gaps({start, start + file.BytesAtAddress(start, size).size()}),
                      std::back_inserter(gaps));
  };
  // Linkers put constants in the same segment as code.
  for (const ElfFile::Section& section : file.sections()) {
    if ((section.header.sh_flags & SHF_EXECINSTR) != 0) {
      add(section.header.sh_addr, section.header.sh_size);
    }
  }
  if (!file.sections().empty()) return gaps;
  for (const GElf_Phdr& segment : file.segments()) {
    if (IsCodeSegment(segment)) add(segment.p_vaddr, segment.p_filesz);
  }
  return gaps;
}

void AddCorrections(const ElfFile& file, const std::vector<CfiFunction>& eh_frame, RuleMap& map) {
  constexpr auto kHasNoCaller = "\x07\x1e"sv;         // DW_CFA_undefined x30
  constexpr auto kReturnAboveCfa = "\x11\x1e\x7f"sv;  // DW_CFA_offset_extended_sf x30, 8
  for (const CfiFunction& function : eh_frame) {
    // In glibc's assembly, CFI begins after a landing pad.
    std::string_view program = function.program;
    if (program.starts_with(char{DW_CFA_advance_loc + 1})) program.remove_prefix(1);
    if (program.starts_with(kHasNoCaller)) {
      map.Add(function.start, function.start + kInstructionBytes, UnwindRule{.kind = Kind::kEntry});
      AddClone(file, function.start, map);
    } else if (program.starts_with(kReturnAboveCfa)) {
      // glibc's resolver leaves out the two words that the PLT has pushed.
      DeriveResolverRules(file, {function.start, function.end}, map);
    }
  }
  map.EndLayer();
}

void AddStubRules(const ElfFile& file, RuleMap& map) {
  AddEntryPoint(file, map);
  for (const RuleMap::Range gap : GapsInCode(file, map)) {
    // A large gap is not a C library, and reading it would page it all in.
    if (gap.end - gap.start <= kMiB) AddReturnTargets(file, gap, map);
  }
  map.EndLayer();
}

}  // namespace profd::arm64
