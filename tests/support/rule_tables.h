#pragma once

#include <ranges>
#include <vector>

#include "worker/elf/rule_table.h"

namespace profd::test {

// A table for the machine whose rules these are.
template <typename Rules>
Result<std::string> EncodeRules(std::span<const RuleSpan> spans, const Rules& rules) {
  std::vector<PackedRule> packed;
  for (const auto& rule : rules) packed.push_back(Pack(rule));
  return EncodeRuleTable(std::ranges::range_value_t<Rules>::kMachine, spans, packed);
}

}  // namespace profd::test
