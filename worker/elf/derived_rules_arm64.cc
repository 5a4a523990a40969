// Unwind rules for arm64 code without CFI: PLTs, the vdso, musl, and assembly such as OpenSSL's.
//
// They are derived by following the instructions. Where a function begins is a guess, which stands
// only if all paths from there agree on the frame, and each leaves with the frame taken down.
#include <algorithm>
#include <utility>

#include "worker/elf/rule_sources.h"
#include "worker/elf/stack_effect_arm64.h"

namespace profd::arm64 {
namespace {

constexpr uint64_t kMostCode = 16 * kMiB;
constexpr size_t kStepsPerInstruction = 16;
constexpr uint32_t kNopInstruction = 0xd503201f;

bool IsOutsideFrame(const FrameState& state) { return state.above_sp == 0 && state.return_in_lr; }

bool Agree(const FrameState& a, const FrameState& b) {
  return a.ToRule() == b.ToRule() ||
         (a.above_sp == b.above_sp && a.above_sp != FrameState::kUnknown &&
          a.return_slot == b.return_slot);
}

// Works on one run of instructions without rules.
class Deriver {
 public:
  Deriver(uint64_t start, std::string_view code, RuleMap& map)
      : start_(start),
        code_(code),
        map_(map),
        states_(code.size() / kInstructionBytes),
        is_called_(states_.size()),
        steps_left_(states_.size() * kStepsPerInstruction) {
    for (size_t at = 0; at < states_.size(); ++at) {
      const Flow flow = FlowOf(At(at));
      const size_t target = at + flow.distance / 4;
      if (flow.kind == Flow::kCall && target != at && target < states_.size())
        is_called_[target] = true;
    }
  }

  void AddRules(const FrameState& at_start) {
    size_t end = states_.size();
    while (end > 0 && At(end - 1) == kNopInstruction) --end;
    for (size_t at = 0; at < end; ++at) {
      if (states_[at] || FlowOf(At(at)).kind == Flow::kTrap) continue;
      // What nothing else reaches is a case of the latest switch, or the next function.
      if (in_switch_ && FollowFunction({at, *in_switch_})) continue;
      const std::optional<FrameState> earlier = std::exchange(in_switch_, {});
      if (!FollowFunction({at, at == 0 ? at_start : FrameState()})) in_switch_ = earlier;
    }
    for (size_t at = 0; at < states_.size(); ++at) {
      const std::optional<FrameState>& state = states_[at];
      if (const std::optional<UnwindRule> rule = state ? state->ToRule() : std::nullopt) {
        map_.Add(AddressOf(at), AddressOf(at + 1), *rule);
      }
    }
  }

 private:
  struct Point {
    size_t at;
    FrameState state;
  };
  struct Paths {
    std::vector<Point> open;
    std::vector<size_t> visited;
    std::vector<Point> after_calls;
    std::optional<FrameState> in_switch;
  };

  uint64_t AddressOf(size_t at) const { return start_ + at * kInstructionBytes; }
  uint32_t At(size_t at) const {
    return ByteReader(code_.substr(at * kInstructionBytes)).Raw<uint32_t>();
  }

  // A call may never return, so what follows one is a guess of its own.
  bool FollowFunction(const Point& first) {
    std::vector<Point> after_calls;
    if (!FollowToCalls(first, after_calls)) return false;
    while (!after_calls.empty()) {
      const Point next = after_calls.back();
      after_calls.pop_back();
      FollowToCalls(next, after_calls);
    }
    return true;
  }

  // Changes nothing if it fails.
  bool FollowToCalls(const Point& first, std::vector<Point>& after_calls) {
    Paths paths{.open = {first}};
    while (!paths.open.empty()) {
      const Point point = paths.open.back();
      paths.open.pop_back();
      if (Visit(point, paths)) continue;
      for (const size_t at : paths.visited) states_[at].reset();
      return false;
    }
    std::ranges::copy(paths.after_calls, std::back_inserter(after_calls));
    if (paths.in_switch) in_switch_ = paths.in_switch;
    return true;
  }

  bool Visit(Point point, Paths& paths) {
    auto& [at, state] = point;
    if (at >= states_.size()) return IsOutsideFrame(state) && MayBeCalled(AddressOf(at));
    if (const std::optional<FrameState>& known = states_[at]) return Agree(*known, state);
    if (steps_left_ == 0 || (is_called_[at] && !IsOutsideFrame(state))) return false;
    --steps_left_;
    states_[at] = state;
    paths.visited.push_back(at);

    const uint32_t instruction = At(at);
    if (!Apply(instruction, state)) return false;
    const Flow flow = FlowOf(instruction);
    if (flow.kind == Flow::kBranch || flow.kind == Flow::kJump) {
      paths.open.push_back({at + flow.distance / 4, state});
    }
    if (flow.kind == Flow::kOn || flow.kind == Flow::kBranch) paths.open.push_back({at + 1, state});
    if (flow.kind == Flow::kCall) paths.after_calls.push_back({at + 1, state});
    // A PLT's header jumps through x17 with two words pushed.
    if (flow.kind == Flow::kJumpToRegister && !IsOutsideFrame(state) &&
        (instruction >> 5 & 31) != 17) {
      paths.in_switch = state;
    }
    return true;
  }

  // Linkers work around CPUs' errata with pieces that jump back into the middle of a function.
  bool MayBeCalled(uint64_t address) const {
    const auto rule = map_.At<UnwindRule>(address);
    return rule.offset == 0 && rule.return_register == kLr;
  }

  const uint64_t start_;
  const std::string_view code_;
  RuleMap& map_;
  std::vector<std::optional<FrameState>> states_;  // Before each instruction.
  std::vector<bool> is_called_;
  std::optional<FrameState> in_switch_;
  size_t steps_left_;
};

}  // namespace

void DeriveResolverRules(const ElfFile& file, RuleMap::Range function, RuleMap& map) {
  const uint64_t size = std::min(function.end - function.start, kKiB);
  Deriver(function.start, file.BytesAtAddress(function.start, size), map)
      .AddRules({.above_sp = 16, .return_slot = -8});
}

void AddDerivedRules(const ElfFile& file, RuleMap& map) {
  uint64_t bytes_left = kMostCode;
  for (const auto [unaligned, end] : GapsInCode(file, map)) {
    const uint64_t start =
        (unaligned + kInstructionBytes - 1) / kInstructionBytes * kInstructionBytes;
    if (start >= end || end - start > bytes_left) continue;
    bytes_left -= end - start;
    Deriver(start, file.BytesAtAddress(start, end - start), map).AddRules({});
  }
  map.EndLayer();
}

}  // namespace profd::arm64
