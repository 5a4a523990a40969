#include "lib/symbols/jit_name.h"

#include <algorithm>
#include <span>

namespace profd {
namespace {

using Piece = SymbolTable::Occupants::Piece;
using Verdict = JitName::Verdict;

constexpr size_t kMostCompared = 64;

// Those that may have been there at that time. `history` is in order, and not empty.
std::span<const Piece> Candidates(std::span<const Piece> history, Nanos time) {
  size_t first = 0;
  size_t end = 0;
  for (size_t i = 0; i < history.size(); ++i) {
    if (history[i].generation.by <= time) first = i;
    if (history[i].generation.after <= time) end = i + 1;
  }
  if (end > 0 || history.front().generation.kind == Generation::Kind::kExact) {
    return history.first(end).subspan(std::min(first, end));
  }
  // The code ran before the map said anything of it, so the first word counts.
  return history.first(std::ranges::count_if(history, [&](const Piece& code) {
    return code.generation.after == history.front().generation.after;
  }));
}

class Judge {
 public:
  Judge(const SymbolTable& table, Nanos time, Nanos checked, JitName& answer)
      : table_(table), time_(time), checked_(checked), answer_(answer) {}

  // Narrows the answer's times to this side of the moment.
  void SplitAt(Nanos moment) {
    if (moment <= time_) answer_.from = std::max(answer_.from, moment);
    if (moment > time_) answer_.until = std::min(answer_.until, moment);
  }

  // Takes the word of one file, unless an earlier one left no doubt.
  Status Hear(std::span<const Piece> history, const JitSource& source) {
    if (history.empty() || answer_.verdict == Verdict::kDated) return {};
    const Nanos settled = source.whole != 0 ? std::max(source.settled, checked_) : source.settled;
    SplitAt(settled);
    for (const Piece& code : history) {
      SplitAt(code.generation.after);
      SplitAt(code.generation.by);
    }
    const std::span<const Piece> candidates = Candidates(history, time_);
    PROFD_ASSIGN(std::string name, CommonName(candidates));
    if (name.empty()) {
      answer_.function = {};
      answer_.verdict = Verdict::kInDoubt;
      return {};
    }
    const Piece& code = candidates.front();
    const bool dated = code.generation.kind != Generation::Kind::kListed &&
                       code.generation.after <= time_ && time_ < settled;
    answer_.verdict = dated ? Verdict::kDated : Verdict::kUndated;
    answer_.function = {code.start, code.end, std::move(name)};
    return {};
  }

  // Empty unless all have one.
  Result<std::string> CommonName(std::span<const Piece> pieces) const {
    std::string common;
    if (pieces.size() > kMostCompared) return common;
    for (const Piece& code : pieces) {
      PROFD_ASSIGN(std::string name, table_.NameOf(code));
      if (!common.empty() && name != common) return std::string();
      common = std::move(name);
    }
    return common;
  }

 private:
  const SymbolTable& table_;
  const Nanos time_;
  const Nanos checked_;
  JitName& answer_;
};

Result<JitName> NameByGenerations(const SymbolTable& table, uint64_t address, Nanos time,
                                  Nanos checked) {
  PROFD_ASSIGN(SymbolTable::Occupants occupants, table.OccupantsOf(address));
  const auto from_map = [](const Piece& code) {
    return code.generation.kind != Generation::Kind::kExact;
  };
  std::ranges::sort(occupants.code, {}, [&](const Piece& code) {
    return std::pair(from_map(code), code.generation.order);
  });
  const auto border = std::ranges::find_if(occupants.code, from_map);
  const std::span<const Piece> dumped(occupants.code.begin(), border);
  const std::span<const Piece> mapped(border, occupants.code.end());

  const JitState& state = table.details().jit;
  JitName answer{.same_from = occupants.same_from,
                 .same_until = occupants.same_until,
                 .searched = occupants.searched};
  Judge judge(table, time, checked, answer);
  PROFD_ASSIGN(const std::string only_name, judge.CommonName(mapped));
  answer.map_misleads = !mapped.empty() && only_name.empty();
  judge.SplitAt(state.horizon);
  if (time < state.horizon) {
    answer.verdict = Verdict::kLost;
    return answer;
  }
  PROFD_TRY(judge.Hear(dumped, state.dump));
  PROFD_TRY(judge.Hear(mapped, state.map));
  if (answer.verdict == Verdict::kUnlisted && state.trimmed != 0) answer.verdict = Verdict::kLost;
  return answer;
}

// A table of version 1 has one name for an address, and no dates.
Result<JitName> NameWithoutDates(const SymbolTable& table, uint64_t address) {
  PROFD_ASSIGN(const std::optional<SymbolTable::Function> function, table.FunctionAt(address));
  if (function) return JitName{Verdict::kUndated, *function, false, function->start, function->end};
  if (table.header().symbols == 0) return JitName();
  return JitName{.same_from = address, .same_until = address + 1};
}

}  // namespace

JitName NameJitCode(const SymbolTable& table, uint64_t address, Nanos time, Nanos checked) {
  const Result<JitName> answer = table.details().generations > 0
                                     ? NameByGenerations(table, address, time, checked)
                                     : NameWithoutDates(table, address);
  if (answer.ok()) return *answer;
  return {.verdict = Verdict::kLost,
          .same_from = address,
          .same_until = address + 1,
          .searched = kMostBlocksSearched};
}

}  // namespace profd
