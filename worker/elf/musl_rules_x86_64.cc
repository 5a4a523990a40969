// Unwind rules for musl, which is built with neither CFI nor frame pointers.
//
// They are derived by following each function's instructions. A function gets rules only if all its
// paths agree on the size of the frame, and each return finds the return address on top.
#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "lib/base/text.h"
#include "worker/elf/elf_tables.h"
#include "worker/elf/rule_sources.h"
#include "worker/elf/stack_effect_x86_64.h"

namespace profd::x86_64 {
namespace {

using namespace std::string_view_literals;
using Flow = Instruction::Flow;
using Range = RuleMap::Range;

constexpr uint64_t kMostCode = 4 * kMiB;
constexpr uint64_t kStepsPerByte = 4;
constexpr int kMostTries = 16;

// xor %rbp,%rbp; mov %rsp,%rdi; lea _DYNAMIC(%rip),%rsi. Some linkers make the last a mov.
bool StartsLikeMusl(const ElfFile& file) {
  const std::string_view code = file.BytesAtAddress(file.header().e_entry, 18);
  return code.size() == 18 && code.starts_with("\x48\x31\xed\x48\x89\xe7\x48") &&
         code.substr(13) == "\x48\x83\xe4\xf0\xe8";
}

bool Agree(const FrameState& a, const FrameState& b) {
  return a.above_rsp == b.above_rsp || (a.above_rbp == b.above_rbp && a.above_rbp == 16);
}

class Deriver {
 public:
  Deriver(const ElfFile& file, std::vector<Range> gaps, uint64_t steps)
      : file_(file), gaps_(std::move(gaps)), steps_left_(steps) {}

  void AddRules(RuleMap& map) {
    FindEntries();
    for (const uint64_t entry : entries_) {
      if (!known_.contains(entry) && InGap(entry)) Try(entry, {}, true);
    }
    for (const Range& gap : gaps_) FillHoles(gap);
    uint64_t covered = 0;
    for (const auto& [address, step] : known_) {
      const std::optional<UnwindRule> rule = step.before.ToRule();
      if (!rule || address < covered) continue;
      covered = address + step.instruction.size;
      map.Add(address, covered, *rule);
    }
  }

 private:
  struct Step {
    FrameState before;
    Instruction instruction;
  };
  using Steps = std::map<uint64_t, Step>;

  struct Path {
    uint64_t address = 0;
    FrameState state;
    uint64_t after_call = 0;  // The return address of the latest call on it.
  };

  struct Trace {
    Steps steps;
    bool proven = false;  // It reached a return, or code whose frame is known.
    std::optional<Path> conflict;
  };

  bool InGap(uint64_t address) const {
    const auto gap = std::ranges::upper_bound(gaps_, address, {}, &Range::end);
    return gap != gaps_.end() && gap->start <= address;
  }

  std::optional<Instruction> ExecuteAt(uint64_t address, FrameState& state) {
    if (steps_left_ == 0) return std::nullopt;
    --steps_left_;
    return Execute(file_.BytesAtAddress(address, 15), address, state);
  }

  void FindEntries() {
    for (const uint32_t type : {SHT_DYNSYM, SHT_SYMTAB}) {
      for (const auto& [entry, name] : SymbolsOf(file_, type)) {
        if (GELF_ST_TYPE(entry.st_info) == STT_FUNC && !Contains(name, ".cold")) {
          entries_.insert(entry.st_value);
        }
      }
    }
    for (const Range& gap : gaps_) {
      for (uint64_t address = gap.start; address < gap.end;) {
        FrameState unused;
        const Instruction instruction = ExecuteAt(address, unused).value_or(Instruction{1});
        if (instruction.flow == Flow::kCall) entries_.insert(instruction.target);
        if (InGap(instruction.pointer)) entries_.insert(instruction.pointer);
        address += instruction.size;
      }
    }
  }

  // What no direct jump reaches is a case of the switch before it, or a function that is only ever
  // called through a pointer.
  void FillHoles(const Range& gap) {
    std::optional<FrameState> in_switch;
    for (uint64_t address = gap.start; address < gap.end;) {
      if (entries_.contains(address)) in_switch.reset();
      FrameState unused;
      if (!known_.contains(address)) {
        const Instruction first = ExecuteAt(address, unused).value_or(Instruction{1, Flow::kTrap});
        const bool is_code = first.flow != Flow::kPadding && first.flow != Flow::kTrap;
        if (!is_code ||
            !((in_switch && Try(address, *in_switch, false)) || Try(address, {}, false))) {
          address += first.size;
          continue;
        }
      }
      const Step& step = known_.at(address);
      if (step.instruction.flow == Flow::kComputedJump) in_switch = step.before;
      address += step.instruction.size;
    }
  }

  // What follows a call that never returns is other code. So a conflict is blamed on the latest
  // call before it, and the trace is made again without that.
  bool Try(uint64_t start, const FrameState& state, bool is_entry) {
    std::set<uint64_t> dead_ends;
    for (int tries = 0; tries < kMostTries; ++tries) {
      Trace trace = Follow({start, state}, dead_ends);
      if (!trace.conflict) {
        const bool accepted = !trace.steps.empty() && (is_entry || trace.proven);
        if (accepted) known_.merge(trace.steps);
        return accepted;
      }
      // Only a known start is surer than the calls that follow it.
      if (trace.conflict->after_call == 0 || !(is_entry || trace.proven)) break;
      dead_ends.insert(trace.conflict->after_call);
    }
    return false;
  }

  Trace Follow(const Path& start, const std::set<uint64_t>& dead_ends) {
    Trace trace;
    // Paths that passed no further call come first, so that their frames are the ones that stand.
    std::deque<Path> paths = {start};
    while (!paths.empty() && !trace.conflict) {
      const Path path = paths.front();
      paths.pop_front();
      Path next = path;
      const std::optional<Instruction> instruction = Visit(path, next.state, start.address, trace);
      if (!instruction) continue;
      next.address += instruction->size;
      const Flow flow = instruction->flow;
      if (flow == Flow::kBranch || flow == Flow::kJump) {
        paths.push_front({instruction->target, next.state, next.after_call});
      }
      // Running into the next function shows a call or a system call that does not return.
      if (entries_.contains(next.address) && (next.after_call != 0 || flow == Flow::kCall))
        continue;
      if (flow == Flow::kCall && !dead_ends.contains(next.address)) {
        paths.push_back({next.address, next.state, next.address});
      } else if (flow == Flow::kNext || flow == Flow::kPadding || flow == Flow::kBranch) {
        paths.push_front(next);
      }
    }
    return trace;
  }

  // Returns the instruction if the path goes on through it.
  std::optional<Instruction> Visit(const Path& path, FrameState& after, uint64_t start,
                                   Trace& trace) {
    const auto end_with = [&](bool agrees, bool proves) {
      if (!agrees) trace.conflict = path;
      trace.proven |= agrees && proves;
      return std::nullopt;
    };
    if (const auto own = trace.steps.find(path.address); own != trace.steps.end()) {
      return end_with(Agree(own->second.before, path.state), false);
    }
    if (const auto other = known_.find(path.address); other != known_.end()) {
      return end_with(Agree(other->second.before, path.state), true);
    }
    if (path.address != start && entries_.contains(path.address)) {
      return end_with(path.state.above_rsp == 8, true);
    }
    if (!InGap(path.address)) return end_with(true, false);
    const std::optional<Instruction> instruction = ExecuteAt(path.address, after);
    if (!instruction || (after.above_rsp < 0 && after.above_rsp != FrameState::kUnknown)) {
      return end_with(false, false);
    }
    trace.steps[path.address] = {path.state, *instruction};
    if (instruction->flow == Flow::kReturn) return end_with(path.state.above_rsp == 8, true);
    return instruction;
  }

  const ElfFile& file_;
  const std::vector<Range> gaps_;  // Sorted.
  uint64_t steps_left_;
  std::set<uint64_t> entries_;
  Steps known_;
};

std::vector<Range> GapsInCodeSegments(const ElfFile& file, const RuleMap& map) {
  std::vector<Range> gaps;
  for (const CodeSegment& segment : CodeSegmentsOf(file)) {
    const uint64_t size = file.BytesAtAddress(segment.address, segment.size).size();
    std::ranges::copy(map.Gaps({segment.address, segment.address + size}),
                      std::back_inserter(gaps));
  }
  std::ranges::sort(gaps, {}, &Range::start);
  return gaps;
}

// A new thread begins in __clone: xor %ebp,%ebp; pop %rdi; call *%r9; and then it exits.
void AddThreadEntry(const ElfFile& file, RuleMap& map) {
  constexpr auto kChild = "\x31\xed\x5f\x41\xff\xd1\x89\xc7\x31\xc0\xb0\x3c\x0f\x05"sv;
  for (const auto [start, end] : GapsInCodeSegments(file, map)) {
    const size_t at = file.BytesAtAddress(start, end - start).find(kChild);
    if (at == std::string_view::npos) continue;
    map.Add(start + at, start + at + kChild.size(), UnwindRule{.kind = UnwindRule::Kind::kEntry});
  }
  map.EndLayer();
}

}  // namespace

void AddMuslRules(const ElfFile& file, RuleMap& map) {
  if (!StartsLikeMusl(file)) return;
  AddThreadEntry(file, map);
  std::vector<Range> gaps = GapsInCodeSegments(file, map);
  uint64_t bytes = 0;
  for (const auto [start, end] : gaps) bytes += end - start;
  if (bytes > kMostCode) return;
  Deriver(file, std::move(gaps), bytes * kStepsPerByte).AddRules(map);
  map.EndLayer();
}

}  // namespace profd::x86_64
