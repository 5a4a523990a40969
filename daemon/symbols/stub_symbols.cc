#include "symbols/stub_symbols.h"

#include <algorithm>
#include <unordered_map>

#include "base/bytes.h"

namespace profd {
namespace {

// Code that jumps through a slot of the global offset table.
struct Stub {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t slot = 0;
};

// Linkers differ in the order and the prologues of stubs, so each one's jump is decoded.
void FindX86Stubs(const ElfView::Section& section, std::vector<Stub>& stubs) {
  constexpr std::string_view kJump = "\xff\x25";  // jmp *disp32(%rip)
  constexpr size_t kJumpSize = 6;
  const std::string_view code = ElfView::Content(&section);
  const bool short_stubs = section.header.sh_entsize == 8 ||
                           (code.starts_with(kJump) && code.substr(2).find("\x66\x90") == 4);
  const size_t size = short_stubs ? 8 : 16;
  for (size_t at = code.find(kJump); at != std::string_view::npos; at = code.find(kJump, at + 1)) {
    const int64_t distance = ByteReader(code.substr(at + kJump.size())).Raw<int32_t>();
    const uint64_t start = section.header.sh_addr + at / size * size;
    stubs.push_back({start, start + size, section.header.sh_addr + at + kJumpSize + distance});
  }
}

void FindArm64Stubs(const ElfView::Section& section, std::vector<Stub>& stubs) {
  constexpr uint64_t kStubSize = 16;
  const std::string_view code = ElfView::Content(&section);
  for (size_t at = 0; at + kStubSize <= code.size(); at += sizeof(uint32_t)) {
    ByteReader in(code.substr(at));
    const auto adrp = in.Raw<uint32_t>();
    const auto load = in.Raw<uint32_t>();
    // adrp x16, PAGE; ldr x17, [x16, OFFSET]
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211) continue;
    const uint64_t immediate = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
    const int64_t pages = static_cast<int64_t>(immediate << 43) >> 43;
    const uint64_t start = section.header.sh_addr + at;
    const uint64_t offset = uint64_t{load >> 10 & 0xfff} * 8;
    stubs.push_back({start, start + kStubSize, (start & ~uint64_t{0xfff}) + pages * 4096 + offset});
  }
}

std::vector<Stub> FindStubs(const ElfView& file) {
  std::vector<Stub> stubs;
  for (const ElfView::Section& section : file.sections()) {
    if (!section.name.starts_with(".plt") && section.name != ".iplt") continue;
    if (file.machine() == EM_X86_64) FindX86Stubs(section, stubs);
    if (file.machine() == EM_AARCH64) FindArm64Stubs(section, stubs);
  }
  return stubs;
}

}  // namespace

void AddPltStubs(const ElfView& file, SymbolList& list) {
  const std::vector<Stub> stubs = FindStubs(file);
  if (stubs.empty()) return;
  std::unordered_map<uint64_t, ElfView::Relocation> slots;
  for (const Stub& stub : stubs) slots[stub.slot];
  // An indirect function's slot has no symbol, but points at a resolver that bears its name.
  std::unordered_map<uint64_t, std::string_view> resolvers;
  for (const ElfView::Relocation& relocation : file.Relocations()) {
    const auto slot = slots.find(relocation.address);
    if (slot == slots.end()) continue;
    slot->second = relocation;
    if (relocation.symbol.empty()) resolvers[relocation.addend];
  }
  for (const RawSymbol& symbol : list.symbols) {
    const auto resolver = resolvers.find(symbol.start);
    if (resolver == resolvers.end()) continue;
    std::string_view& name = resolver->second;
    if (name.empty() || symbol.name.size() < name.size()) name = symbol.name;
  }

  for (const Stub& stub : stubs) {
    const ElfView::Relocation& slot = slots[stub.slot];
    if (slot.address == 0) continue;
    const std::string_view name = slot.symbol.empty() ? resolvers[slot.addend] : slot.symbol;
    if (name.empty()) continue;
    list.symbols.push_back({stub.start, stub.end, list.Keep(std::string(name).append(kPltSuffix))});
  }
}

}  // namespace profd
