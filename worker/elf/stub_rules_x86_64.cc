// Rules for the well-known pieces of x86-64 code that linkers and C libraries leave without CFI.
// Each is recognized by its instructions.
#include "lib/base/bytes.h"
#include "worker/elf/plt_code.h"
#include "worker/elf/rule_sources.h"

namespace profd::x86_64 {
namespace {

using Kind = UnwindRule::Kind;
using namespace std::string_view_literals;

constexpr auto kEndbr = "\xf3\x0f\x1e\xfa"sv;

constexpr UnwindRule Pushed(int words) { return {.offset = 8 + 8 * words, .kind = Kind::kOffset}; }

std::string_view After(std::string_view prefix, std::string_view code) {
  return code.starts_with(prefix) ? code.substr(prefix.size()) : code;
}

// _init and _fini: sub $8,%rsp; ...; add $8,%rsp; ret.
void AddInitOrFini(uint64_t start, std::string_view code, RuleMap& map) {
  const std::string_view body = After(kEndbr, code);
  if (!body.starts_with("\x48\x83\xec\x08") || !body.ends_with("\x48\x83\xc4\x08\xc3")) return;
  const uint64_t end = start + code.size();
  const uint64_t framed = end - body.size() + 4;
  map.Add(start, framed, Pushed(0));
  map.Add(framed, end - 1, Pushed(1));
  map.Add(end - 1, end, Pushed(0));
}

// GCC's own constructor and destructor have no CFI, and their first instruction often takes a
// page fault. There, at least, the return address is on top.
void AddFunctionEntries(std::string_view pointers, RuleMap& map) {
  for (ByteReader reader(pointers); !reader.empty();) {
    if (const auto entry = reader.Raw<uint64_t>(); entry != 0) map.Add(entry, entry + 1, Pushed(0));
  }
}

void AddEntryPoint(const ElfFile& file, RuleMap& map) {
  constexpr uint64_t kLoaderStart = 80;
  constexpr uint64_t kProgramStart = 48;
  const uint64_t entry = file.header().e_entry;
  const std::string_view code = After(kEndbr, file.BytesAtAddress(entry, kProgramStart));
  uint64_t size = 0;
  if (code.starts_with("\x48\x89\xe7\xe8")) {  // mov %rsp,%rdi; call _dl_start
    size = kLoaderStart;
  } else if (After("\x48", code).starts_with("\x31\xed")) {     // xor %ebp,%ebp
    size = std::min(code.find('\xf4'), kProgramStart - 1) + 1;  // Up to hlt.
  }
  const std::vector<RuleMap::Range> gaps = map.Gaps({entry, entry + size});
  if (!gaps.empty() && gaps[0].start == entry)
    map.Add(entry, gaps[0].end, UnwindRule{.kind = Kind::kEntry});
}

void AddCLibraryStubs(uint64_t start, std::string_view code, RuleMap& map) {
  // glibc ends the CFI of clone and clone3 early: syscall; test %rax,%rax; jl; jz; ret.
  if (code.size() >= 10 && code.starts_with("\x0f\x05\x48\x85\xc0\x7c") && code[7] == '\x74' &&
      code[9] == '\xc3') {
    map.Add(start, start + 2, Pushed(0));
    map.Add(start + 2, start + 10, UnwindRule{.offset = 8, .kind = Kind::kClone});
  }
  // makecontext has a coroutine return to __start_context, whose CFI ends after 3 bytes. Here
  // follows: mov (%rsp),%rdi; test %rdi,%rdi; je.
  if (code.starts_with("\x48\x8b\x3c\x24\x48\x85\xff\x74")) {
    map.Add(start - 4, start + 24, UnwindRule{.kind = Kind::kEntry});
  }
  // musl's signal trampoline: mov $15,%rax; syscall. Callers are looked up one byte back.
  constexpr auto kSigreturn = "\x48\xc7\xc0\x0f\0\0\0\x0f\x05"sv;
  if (const size_t at = code.find(kSigreturn); at != std::string_view::npos) {
    map.Add(start + at - 1, start + at + kSigreturn.size() + 1, UnwindRule{.kind = Kind::kSignal});
  }
}

}  // namespace

void AddStubRules(const ElfFile& file, RuleMap& map) {
  for (const auto [start, end, pushed] : DecodePlts(file).instructions) {
    map.Add(start, end, Pushed(pushed));
  }
  for (const ElfFile::Section& section : file.sections()) {
    const std::string_view name = section.name;
    const uint64_t start = section.header.sh_addr;
    if (name == ".init" || name == ".fini") {
      AddInitOrFini(start, file.BytesOf(section), map);
    } else if (name == ".init_array" || name == ".fini_array") {
      AddFunctionEntries(file.BytesOf(section), map);
    }
  }
  AddEntryPoint(file, map);
  for (const GElf_Phdr& segment : file.segments()) {
    if (!IsCodeSegment(segment)) continue;
    for (const auto [start, end] :
         map.Gaps({segment.p_vaddr, segment.p_vaddr + segment.p_filesz})) {
      // A large gap is not a C library, and reading it would page it all in.
      const uint64_t size = end - start;
      if (size <= kMiB) AddCLibraryStubs(start, file.BytesAtAddress(start, size), map);
    }
  }
  map.EndLayer();
}

}  // namespace profd::x86_64
