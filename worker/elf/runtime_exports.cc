#include "worker/elf/runtime_exports.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "lib/base/bytes.h"
#include "worker/elf/cfi_functions.h"
#include "worker/elf/elf_tables.h"

namespace profd {
namespace {

using namespace std::string_view_literals;
using Symbols = std::map<std::string_view, GElf_Sym>;
using Flaw = RuntimeExports::Flaw;
using Range = RuntimeExports::Range;

// Spares nearly all files the parsing of their symbols.
bool MentionsRuntime(const ElfFile& file) {
  const auto mentions = [](std::string_view strings) {
    return std::ranges::any_of(
        std::array{"_PyRuntime\0"sv, "gHotSpotVMStructs\0"sv}, [&](auto name) {
          return !strings.empty() &&
                 memmem(strings.data(), strings.size(), name.data(), name.size()) != nullptr;
        });
  };
  return file.sections().empty() || mentions(SectionContent(file, ".dynstr")) ||
         mentions(SectionContent(file, ".strtab"));
}

Symbols DefinedSymbols(const ElfFile& file) {
  Symbols symbols;
  for (const uint32_t type : {SHT_DYNSYM, SHT_SYMTAB}) {
    for (const auto& [entry, name] : SymbolsOf(file, type)) {
      const bool wanted =
          name.starts_with("Py") || name.starts_with("_Py") || name.starts_with("gHotSpot");
      if (wanted && entry.st_shndx != SHN_UNDEF) symbols.emplace(name, entry);
    }
  }
  return symbols;
}

// Compilers move a function's unlikely paths elsewhere. That part has no symbol in a stripped file,
// but it is the one function into whose middle the main part jumps.
Range ColdPartOf(const ElfFile& file, Range hot) {
  constexpr size_t kFewestJumps = 16;
  const ElfFile::Section* frames = file.FindSection(".eh_frame");
  // GCC splits functions only on x86-64.
  if (frames == nullptr || file.header().e_machine != EM_X86_64) return {};
  std::vector<CfiFunction> functions = FunctionsInSection(file, *frames);
  std::ranges::sort(functions, {}, &CfiFunction::start);
  const std::string_view code = file.BytesAtAddress(hot.start, hot.end - hot.start);
  std::map<const CfiFunction*, size_t> jumps;
  for (size_t at = 0; at + 6 <= code.size(); ++at) {
    if (code[at] != '\x0f' || (code[at + 1] & 0xf0) != 0x80) continue;  // A conditional jump.
    const uint64_t target = hot.start + at + 6 + ByteReader(code.substr(at + 2)).Raw<int32_t>();
    const auto next = std::ranges::lower_bound(functions, target, {}, &CfiFunction::start);
    if (next == functions.begin() || target >= next[-1].end || next[-1].start == hot.start)
      continue;
    ++jumps[&next[-1]];
  }
  const auto most =
      std::ranges::max_element(jumps, {}, [](const auto& jump) { return jump.second; });
  if (most == jumps.end() || most->second < kFewestJumps) return {};
  return {most->first->start, most->first->end};
}

// Before 3.11 no symbol has it, but each version exports functions that the one before lacks.
uint32_t PythonVersion(const ElfFile& file, Symbols& symbols) {
  if (symbols.contains("Py_Version")) {
    return ByteReader(file.BytesAtAddress(symbols["Py_Version"].st_value, 4)).Raw<uint32_t>();
  }
  if (symbols.contains("PyCodec_Unregister")) return 0x030a00f0;
  return symbols.contains("PyFrame_GetBack") ? 0x030900f0 : 0;
}

void DescribePython(const ElfFile& file, Symbols& symbols, RuntimeExports& exports) {
  exports.kind = RuntimeExports::Kind::kPython;
  exports.version = PythonVersion(file, symbols);
  exports.runtime = symbols["_PyRuntime"].st_value;
  exports.code_type = symbols["PyCode_Type"].st_value;
  exports.string_type = symbols["PyUnicode_Type"].st_value;
  exports.bytes_type = symbols["PyBytes_Type"].st_value;
  const GElf_Sym& evaluator = symbols["_PyEval_EvalFrameDefault"];
  exports.evaluator[0] = {evaluator.st_value, evaluator.st_value + evaluator.st_size};
  exports.evaluator[1] = ColdPartOf(file, exports.evaluator[0]);
  exports.debug_offsets =
      ByteReader(file.BytesAtAddress(exports.runtime, sizeof exports.debug_offsets))
          .Raw<decltype(exports.debug_offsets)>();
  if (exports.runtime == 0 || exports.code_type == 0 || exports.string_type == 0) {
    exports.flaw = Flaw::kNoSymbols;
  } else if (symbols.contains("_Py_DecRefShared")) {
    exports.flaw = Flaw::kFreeThreaded;
  } else if (symbols.contains("_Py_NegativeRefcount") ||
             symbols.contains("PyModule_Create2TraceRefs")) {
    exports.flaw = Flaw::kDebugBuild;
  }
}

}  // namespace

std::string EncodeRuntimeExports(const ElfFile& file) {
  Symbols symbols = MentionsRuntime(file) ? DefinedSymbols(file) : Symbols();
  RuntimeExports exports{};
  if (symbols.contains("gHotSpotVMStructs")) {
    exports.kind = RuntimeExports::Kind::kJava;
    exports.structs = symbols["gHotSpotVMStructs"].st_value;
    exports.types = symbols["gHotSpotVMTypes"].st_value;
  } else if (symbols.contains("_PyEval_EvalFrameDefault") || file.FindSection(".PyRuntime")) {
    DescribePython(file, symbols, exports);
  } else {
    return "";
  }
  const bool is_read =
      file.header().e_machine == EM_X86_64 ||
      (file.header().e_machine == EM_AARCH64 && exports.kind == RuntimeExports::Kind::kPython);
  if (!is_read || file.header().e_ident[EI_CLASS] != ELFCLASS64) {
    exports.flaw = Flaw::kOtherMachine;
  }
  const std::vector<CodeSegment> segments = CodeSegmentsOf(file);
  std::copy_n(segments.begin(), std::min(segments.size(), exports.segments.size()),
              exports.segments.begin());
  std::string bytes;
  PutRaw(bytes, exports);
  return bytes;
}

std::optional<RuntimeExports> DecodeRuntimeExports(std::string_view bytes) {
  if (bytes.size() != sizeof(RuntimeExports)) return std::nullopt;
  return ByteReader(bytes).Raw<RuntimeExports>();
}

}  // namespace profd
