// What each architecture contributes to a file's unwind rules. For the worker only.
#pragma once

#include "worker/elf/cfi_rows.h"
#include "worker/elf/go_functions.h"
#include "worker/elf/rule_map.h"

namespace profd::x86_64 {

PackedRule RuleOfRow(Dwarf_Frame* frame, int return_column, bool is_signal);
void AddGoFunction(const ElfFile& file, const GoFunction& function, RuleMap& map);
void AddStubRules(const ElfFile& file, RuleMap& map);
void AddMuslRules(const ElfFile& file, RuleMap& map);

}  // namespace profd::x86_64

namespace profd::arm64 {

PackedRule RuleOfRow(Dwarf_Frame* frame, int return_column, bool is_signal);
void AddGoFunction(const ElfFile& file, const GoFunction& function, RuleMap& map);
// Of the CFI, so they come first.
void AddCorrections(const ElfFile& file, const std::vector<CfiFunction>& eh_frame, RuleMap& map);
void AddStubRules(const ElfFile& file, RuleMap& map);
void AddDerivedRules(const ElfFile& file, RuleMap& map);

// For a function that a PLT's header jumps to.
void DeriveResolverRules(const ElfFile& file, RuleMap::Range function, RuleMap& map);

// The instructions that have no rule yet.
std::vector<RuleMap::Range> GapsInCode(const ElfFile& file, const RuleMap& map);

}  // namespace profd::arm64
