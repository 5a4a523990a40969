#include "worker/names/stub_symbols.h"

#include <algorithm>
#include <tuple>
#include <unordered_map>

#include "lib/base/bytes.h"
#include "lib/base/text.h"
#include "worker/elf/plt_code.h"

namespace profd {
namespace {

using Stub = PltCode::Stub;

void FindArm64Stubs(const ElfFile& file, const ElfFile::Section& section,
                    std::vector<Stub>& stubs) {
  constexpr uint64_t kStubSize = 16;
  const std::string_view code = file.BytesOf(section);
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

std::vector<Stub> FindStubs(const ElfFile& file) {
  if (file.header().e_machine == EM_X86_64) return DecodePlts(file).stubs;
  std::vector<Stub> stubs;
  for (const ElfFile::Section& section : file.sections()) {
    if (file.header().e_machine == EM_AARCH64 && IsPlt(section)) {
      FindArm64Stubs(file, section, stubs);
    }
  }
  return stubs;
}

// Of a resolver's names, the one that callers most likely wrote: strnlen before __strnlen and
// strnlen_ifunc, and strchr before index.
bool IsPlainer(const RawSymbol& a, const RawSymbol& b) {
  const auto oddness = [](const RawSymbol& symbol) {
    const std::string_view name = symbol.name;
    return std::tuple(name.starts_with('_'), symbol.binding != Binding::kGlobal,
                      std::ranges::count(name, '_') + std::ranges::count(name, '.'),
                      -std::ssize(name));
  };
  return oddness(a) < oddness(b);
}

// Where functions begin, by the sorted table in .eh_frame_hdr.
std::vector<uint64_t> FunctionStarts(const ElfFile& file) {
  const ElfFile::Section* section = file.FindSection(".eh_frame_hdr");
  ByteReader in(SectionContent(file, ".eh_frame_hdr"));
  if (in.Bytes(4) != "\x01\x1b\x03\x3b") return {};  // The encodings that linkers use.
  in.Raw<int32_t>();
  std::vector<uint64_t> starts;
  for (auto count = in.Raw<uint32_t>(); count > 0 && in.ok(); --count) {
    starts.push_back(section->header.sh_addr + in.Raw<int32_t>());
    in.Raw<int32_t>();
  }
  return starts;
}

}  // namespace

void AddVdsoBodies(const ElfFile& file, SymbolList& list) {
  const ElfFile::Section* text = file.FindSection(".text");
  const std::string_view strings = SectionContent(file, ".dynstr");
  if (file.header().e_machine != EM_X86_64 || text == nullptr ||
      !Contains(strings, "linux-vdso.so")) {
    return;
  }
  constexpr std::string_view kLandingPad = "\xf3\x0f\x1e\xfa";  // endbr64
  const std::string_view code = file.BytesOf(*text);
  const uint64_t base = text->header.sh_addr;
  const std::vector<uint64_t> starts = FunctionStarts(file);
  const std::vector<RawSymbol> exported = list.symbols;
  for (const RawSymbol& symbol : exported) {
    if (symbol.start - base >= code.size()) continue;
    std::string_view jump = code.substr(symbol.start - base, symbol.end - symbol.start);
    if (jump.starts_with(kLandingPad)) jump.remove_prefix(kLandingPad.size());
    const bool near = jump.size() == 5 && jump[0] == '\xe9';
    if (!near && (jump.size() != 2 || jump[0] != '\xeb')) continue;
    ByteReader operand(jump.substr(1));
    const uint64_t target = symbol.end + (near ? operand.Raw<int32_t>() : operand.Raw<int8_t>());
    const auto start = std::ranges::find(starts, target);
    if (start == starts.end() || std::ranges::count(exported, target, &RawSymbol::start) > 0)
      continue;
    const uint64_t end = start + 1 != starts.end() ? start[1] : base + code.size();
    list.symbols.push_back({target, end, symbol.name, symbol.binding});
  }
}

void AddPltStubs(const ElfFile& file, SymbolList& list) {
  const std::vector<Stub> stubs = FindStubs(file);
  if (stubs.empty()) return;
  std::unordered_map<uint64_t, ElfRelocation> slots;
  for (const Stub& stub : stubs) slots[stub.slot];
  // An indirect function's slot has no symbol, but points at a resolver that bears its name.
  std::unordered_map<uint64_t, RawSymbol> resolvers;
  for (const ElfRelocation& relocation : RelocationsOf(file)) {
    const auto slot = slots.find(relocation.address);
    if (slot == slots.end()) continue;
    slot->second = relocation;
    if (relocation.symbol.empty()) resolvers[relocation.addend];
  }
  for (const RawSymbol& symbol : list.symbols) {
    const auto resolver = resolvers.find(symbol.start);
    if (resolver == resolvers.end()) continue;
    RawSymbol& best = resolver->second;
    if (best.name.empty() || IsPlainer(symbol, best)) best = symbol;
  }

  for (const Stub& stub : stubs) {
    const ElfRelocation& slot = slots[stub.slot];
    if (slot.address == 0) continue;
    const std::string_view name = slot.symbol.empty() ? resolvers[slot.addend].name : slot.symbol;
    if (name.empty()) continue;
    list.symbols.push_back({stub.start, stub.end, list.Keep(std::string(name).append(kPltSuffix))});
  }
}

}  // namespace profd
