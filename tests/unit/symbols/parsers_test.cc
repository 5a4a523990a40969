// Tables, and the parsers that fill them, on files from real toolchains.
#include <fcntl.h>
#include <fmt/core.h>

#include <random>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/output/perf_cache_file.h"
#include "support/child.h"
#include "support/paths.h"
#include "tables.h"
#include "worker/names/demangle.h"
#include "worker/names/elf_symbols.h"
#include "worker/names/kallsyms.h"
#include "worker/names/perf_map.h"

namespace profd::test {
namespace {

std::string Layout(const std::vector<RawSymbol>& symbols) {
  std::string text;
  for (const RawSymbol& symbol : symbols) {
    text += fmt::format("{:x}-{:x} {};", symbol.start, symbol.end, symbol.name);
  }
  return text;
}

TEST(Table, FindsEachSymbolAndNoGap) {
  for (const size_t count : {0, 1, 63, 64, 65, 200}) {
    const TablePtr table = NumberedTable(count);
    Must(table->Verify());
    EXPECT_EQ(NameAt(table, 0xfff), std::nullopt);
    EXPECT_EQ(NameAt(table, UINT64_MAX), std::nullopt);
    for (size_t i = 0; i < count; ++i) {
      const std::string name = "f" + std::to_string(i);
      EXPECT_EQ(NameAt(table, 0x1000 + i * 32), name);
      EXPECT_EQ(NameOf(Must(table->FunctionAtFileOffset(0x20f + i * 32))), name);
      EXPECT_EQ(NameAt(table, 0x1010 + i * 32), std::nullopt);
    }
  }
}

TEST(Table, KeepsHostileNamesAsBoundedText) {
  SymbolList list;
  std::string accents;
  for (int i = 0; i < 3000; ++i) accents += "é";
  list.symbols = {{0, 1, std::string_view("a\x1b[2J\0b\n", 8)}, {1, 2, accents}};
  const TablePtr table = TableOf(list);
  EXPECT_EQ(NameAt(table, 0), "a\\x1b[2J\\x00b\\x0a");
  const std::string cut = NameAt(table, 1).value();
  EXPECT_LE(cut.size(), kMaxSymbolName);
  EXPECT_TRUE(cut.ends_with("é..."));
  EXPECT_EQ(Printable(cut), cut);
}

TEST(Table, NoticesEveryDamagedByteAndSurvivesReadingIt) {
  StringSink whole;
  Must(NumberedTable(70)->CopyTo(whole));
  for (size_t at = 0; at < whole.bytes().size(); ++at) {
    std::string bytes = whole.bytes();
    bytes[at] ^= 0x41;
    EXPECT_FALSE(TableFromBytes(whole.bytes().substr(0, at)).ok());
    const Result<TablePtr> table = TableFromBytes(bytes);
    if (!table.ok()) continue;
    EXPECT_FALSE((*table)->Verify().ok()) << at;
    (void)(*table)->FunctionAt(0x1000 + at);
    StringSink elf;
    (void)WriteSymbolElf(**table, "id", elf);
  }
}

constexpr const char* kStoredSymbols =
    "001000000000000000020000000000002000000000000000"
    "0010000000000000"
    "00100000000000001000000000000000"
    "00000000000000000000000003000000"
    "663000";

TEST(Table, OfTheFirstFormatStillOpens) {
  const TablePtr table = Must(TableFromBytes(
      FromHex(std::string("50524f464453594d010000000000000001000000010000000300000000000000") +
              kStoredSymbols + "e7d66226")
          .value()));
  Must(table->Verify());
  EXPECT_EQ(NameAt(table, 0x100f), "f0");
  EXPECT_EQ(table->details().named, 1);
}

// The bytes that table_format.h describes, which every later version must read.
TEST(Table, KeepsItsStoredFormat) {
  StringSink stored;
  Must(NumberedTable(1)->CopyTo(stored));
  EXPECT_EQ(ToHex(stored.bytes().substr(0, stored.bytes().size() - sizeof(uint32_t))),
            "50524f464453594d020000000000000001000000010000000300000000000000"
            "0100000000000000" +
                std::string(2 * sizeof(JitState), '0') + kStoredSymbols);
  std::string newer = stored.bytes();
  newer[8] = 3;
  EXPECT_EQ(TableFromBytes(newer).error().code, Code::kFailedPrecondition);
}

TEST(Flatten, LetsTheLaterSymbolWinLikeAPainter) {
  std::mt19937 random(1);
  const std::string names = "abcdefghijkl";
  for (int round = 0; round < 300; ++round) {
    std::vector<RawSymbol> symbols;
    std::string expected(64, ' ');
    for (const char& name : names) {
      const uint64_t start = random() % 48;
      const uint64_t size = random() % 16;
      symbols.push_back({start, start + size, {&name, 1}});
      expected.replace(start, size, size, name);
    }
    FlattenByOrder(symbols);
    std::string painted;
    for (const RawSymbol& symbol : symbols) {
      ASSERT_GE(symbol.start, painted.size());
      ASSERT_GT(symbol.end, symbol.start);
      painted.resize(symbol.start, ' ');
      painted.resize(symbol.end, symbol.name[0]);
    }
    painted.resize(64, ' ');
    ASSERT_EQ(painted, expected);
  }
}

TEST(Flatten, PrefersInnerFunctionsAndNeverALabelInsideOne) {
  std::vector<RawSymbol> symbols = {{0x10, 0x50, "outer"},
                                    {0x20, 0x30, "inner"},
                                    {0x40, 0x100, "loop", Binding::kLocal, false},
                                    {0x60, 0x100, "label", Binding::kLocal, false},
                                    {0x70, 0x80, "last"}};
  FlattenByNesting(symbols);
  EXPECT_EQ(Layout(symbols), "10-20 outer;20-30 inner;30-50 outer;60-70 label;70-80 last;");
}

TEST(PerfMap, UsesTheGoodLines) {
  std::vector<RawSymbol> symbols;
  ParsePerfMap(
      "100 100 old code\n"
      "zz 10 bad address\n"
      "300 -5 bad size\n"
      "300 10\n"
      "\n"
      "300 0 empty\n"
      "ffffffffffffffff 10 wraps\n"
      "1ffffffffffffffff 10 too long\n"
      "0 7fffffffffff everything\n"
      "0x0000000000000140 0x0000000000000020 long Spin.run(int)\r\n"
      "400\t10\tJS:*f /a b.js:1\n"
      "500 10 half-writ",
      symbols);
  FlattenByOrder(symbols);
  EXPECT_EQ(
      Layout(symbols),
      "100-140 old code;140-160 long Spin.run(int);160-200 old code;400-410 JS:*f /a b.js:1;");
}

TEST(Demangle, KnowsCxxAndRust) {
  EXPECT_EQ(Demangle("_ZN4shop6BasketIiE5totalEv"), "shop::Basket<int>::total");
  EXPECT_EQ(Demangle("_Z3fooi.cold"), "foo");
  EXPECT_EQ(Demangle("_Znwm@plt"), "operator new@plt");
  EXPECT_EQ(Demangle("_ZN4core3ptr13drop$LT$T$GT$17h0123456789abcdefE.llvm.123"),
            "core::ptr::drop<T>");
  EXPECT_EQ(Demangle("_RNvNtCs1234_4shop4till4open"), "shop::till::open");
  EXPECT_EQ(Demangle("main"), std::nullopt);
  EXPECT_EQ(Demangle("_Z999short"), std::nullopt);
}

TEST(Demangle, CutsANameThatDoublesWithEachReference) {
  // f<A, P<A, A>, P<P<A, A>, P<A, A>>, ...>
  std::string name = "_Z1fI1A1PIS0_S0_E";
  for (const char digit : std::string_view("23456789ABCDEFGHIJKLMNOPQRSTUVWXY")) {
    name += fmt::format("S1_IS{0}_S{0}_E", digit);
  }
  const std::string text = Demangle(name + "Evv").value();
  EXPECT_TRUE(text.starts_with("f<A, P<A, A>, P<P<A, A>, P<A, A> >")) << text;
  EXPECT_LT(text.size(), 2 * kMaxSymbolName);
}

TEST(Kallsyms, EndsFunctionsAtDataAndLeavesOutModules) {
  const TempDir dir;
  const UniqueFd file = Must(OpenFile(dir.Write("kallsyms",
                                                "0000000000000000 A fixed_percpu_data\n"
                                                "ffffffff81000000 T _text\n"
                                                "ffffffff81000000 T startup_64\n"
                                                "ffffffff81000100 t helper\n"
                                                "ffffffff81000180 d table\n"
                                                "ffffffff81000200 W weak\n"
                                                "ffffffff81000300 T _etext\n"
                                                "ffffffff82000000 t init_only\n"
                                                "ffffffffc0000000 t ext4_read\t[ext4]\n"),
                                      O_RDONLY));
  const SymbolList list = Must(ReadKernelSymbols(file.get()));
  EXPECT_EQ(Layout(list.symbols),
            "ffffffff81000000-ffffffff81000100 startup_64;ffffffff81000100-ffffffff81000180 helper;"
            "ffffffff81000200-ffffffff81000300 weak;");
}

class ElfSources : public testing::Test {
 protected:
  static std::string Library(const std::string& linker = "bfd") {
    return WorkloadPath("libnamed_" + linker + ".so");
  }

  std::string Stripped(const std::string& path, const Argv& options = {}) {
    OutputOf(Argv{"objcopy", "--strip-all"} + options + Argv{path, dir_ / "stripped"});
    return dir_ / "stripped";
  }

  static TablePtr Read(const std::string& path, const std::string& debug_file = "") {
    const UniqueFd file = Must(OpenFile(path, O_RDONLY));
    const UniqueFd debug = Must(OpenFile(debug_file.empty() ? "/dev/null" : debug_file, O_RDONLY));
    const int candidates[] = {debug.get()};
    return TableOf(Must(ReadElfSymbols(file.get(), candidates)).list);
  }

  // By binutils' reading of the file.
  static uint64_t AddressOf(const std::string& path, const std::string& name) {
    const std::string listing = OutputOf({"nm", path});
    const size_t at = listing.find(" " + name + "\n");
    if (at == std::string::npos) throw std::runtime_error("no symbol " + name);
    return std::stoull(listing.substr(listing.rfind('\n', at) + 1), nullptr, 16);
  }

  // From lines such as "0000000000001030 <rand@plt>:".
  static void ExpectStubsAsDisassembled(const std::string& path) {
    const TablePtr table = Read(path);
    const std::string listing = OutputOf({"objdump", "-d", path});
    for (const std::string name : {"getenv@plt", "rand@plt"}) {
      const size_t at = listing.find(" <" + name + ">:");
      ASSERT_NE(at, std::string::npos) << listing;
      const uint64_t address =
          std::stoull(listing.substr(listing.rfind('\n', at) + 1), nullptr, 16);
      EXPECT_EQ(NameAt(table, address), name) << path;
      EXPECT_EQ(NameAt(table, address + 7), name) << path;
    }
  }

  std::string Compile(const std::string& source, const Argv& options) {
    OutputOf(Argv{"cc", "-O2", "-o", dir_ / "built", source} + options);
    return dir_ / "built";
  }

  static std::string NamedSource() { return SourcePath("tests/workloads/symbols/named.c"); }

  TempDir dir_;
};

TEST_F(ElfSources, NamesFunctionsAndStubsOfEachLinker) {
  for (const std::string linker : {"bfd", "gold", "lld"}) {
    const std::string path = Library(linker);
    const TablePtr table = Read(path);
    EXPECT_EQ(table->header().source, SymbolSource::kSymtab);
    for (const std::string name : {"hidden_helper", "exported_function", "label_without_size"}) {
      EXPECT_EQ(NameAt(table, AddressOf(path, name) + 2), name) << linker;
    }
    ExpectStubsAsDisassembled(path);
  }
}

TEST_F(ElfSources, NamesStubsWithLandingPadsAndOfIndirectFunctions) {
  ExpectStubsAsDisassembled(
      Compile(NamedSource(), {"-shared", "-fPIC", "-fcf-protection", "-Wl,-z,ibtplt"}));
  const std::string program = dir_.Write("main.c", "int main() { return 0; }");
  bool found = false;
  Must(Read(Compile(program, {"-static"}))->ForEach([&](const SymbolTable::Symbol& symbol) {
    found = found || (symbol.name == "strlen@plt" && symbol.size == 8);
    return Status();
  }));
  EXPECT_TRUE(found);
}

TEST_F(ElfSources, NamesArm64Stubs) {
  const std::string source = dir_.Write(
      "arm.c", "int rand(void); int getenv(int); int f() { return getenv(rand()) + 1; }");
  OutputOf({"clang-19", "--target=aarch64-linux-gnu", "-w", "-shared", "-fPIC", "-nostdlib",
            "-fuse-ld=lld", "-o", dir_ / "arm.so", source});
  const TablePtr table = Read(dir_ / "arm.so");
  // lld puts the stubs after a header of 32 bytes, in order of first use.
  const std::string sections = OutputOf({"readelf", "-SW", dir_ / "arm.so"});
  const size_t type = sections.find("PROGBITS", sections.find(" .plt "));
  const uint64_t plt = std::stoull(sections.substr(type + 8), nullptr, 16);
  EXPECT_EQ(NameAt(table, plt + 4), std::nullopt);
  EXPECT_EQ(NameAt(table, plt + 32), "rand@plt");
  EXPECT_EQ(NameAt(table, plt + 63), "getenv@plt");
}

TEST_F(ElfSources, LendsNoExportedNameToAStrippedFunction) {
  const uint64_t hidden = AddressOf(Library(), "hidden_helper");
  const uint64_t exported = AddressOf(Library(), "exported_function");
  const std::string stripped = Must(ReadFile(Stripped(Library())));
  std::string without_sections = stripped;
  without_sections.replace(offsetof(Elf64_Ehdr, e_shoff), 8, 8, '\0');
  without_sections.replace(offsetof(Elf64_Ehdr, e_shnum), 4, 4, '\0');
  OutputOf({"objcopy", "--discard-all", Library(), dir_ / "globals"});
  for (const std::string& path :
       {dir_ / "stripped", dir_.Write("bare", without_sections), dir_ / "globals"}) {
    const TablePtr table = Read(path);
    EXPECT_EQ(NameAt(table, exported), "exported_function") << path;
    EXPECT_EQ(NameAt(table, hidden), std::nullopt) << path;
  }
}

TEST_F(ElfSources, KnowsTheBoundsOfAFunctionWithoutAName) {
  const uint64_t hidden = AddressOf(Library(), "hidden_helper");
  const SymbolTable::Function named = Must(Read(Library())->FunctionAt(hidden)).value();
  const SymbolTable::Function bare =
      Must(Read(Stripped(Library()))->FunctionAt(hidden + 3)).value();
  EXPECT_EQ(std::tuple(bare.start, bare.end, bare.name), std::tuple(hidden, named.end, ""));
}

TEST_F(ElfSources, TakesNoDebugFileOfOtherCodeWithTheSameBuildId) {
  const auto build = [&](const std::string& name, const std::string& source) {
    OutputOf({"cc", "-shared", "-Wl,--build-id=0x1234567812345678", "-o", dir_ / name,
              dir_.Write(name + ".c", source)});
    return dir_ / name;
  };
  const std::string own = build("own", "static int a(void) { return 1; } void* p = a;");
  const std::string other =
      build("other", "static int b(int x) { return x * x + 7; } void* p = b;");
  EXPECT_EQ(Read(Stripped(own), own)->header().source, SymbolSource::kDebugFile);
  EXPECT_EQ(Read(Stripped(own), other)->header().source, SymbolSource::kDynamic);
}

TEST_F(ElfSources, ReadsMiniDebugInfo) {
  OutputOf({"objcopy", "--only-keep-debug", Library(), dir_ / "mini"});
  OutputOf({"objcopy", "-S", "--keep-symbol=hidden_helper", dir_ / "mini"});
  OutputOf({"xz", dir_ / "mini"});
  const TablePtr table =
      Read(Stripped(Library(), {"--add-section", ".gnu_debugdata=" + dir_ / "mini.xz"}));
  EXPECT_EQ(table->header().source, SymbolSource::kMiniDebugInfo);
  EXPECT_EQ(NameAt(table, AddressOf(Library(), "hidden_helper")), "hidden_helper");
  EXPECT_EQ(NameAt(table, AddressOf(Library(), "exported_function")), "exported_function");
}

TEST_F(ElfSources, TakesOnlyItsOwnDebugFile) {
  const uint64_t hidden = AddressOf(Library(), "hidden_helper");
  OutputOf({"objcopy", "--only-keep-debug", Library(), dir_ / "own"});
  OutputOf({"objcopy", "--only-keep-debug", Library("gold"), dir_ / "other"});
  const Argv by_checksum = {"--remove-section=.note.gnu.build-id", "--add-gnu-debuglink",
                            dir_ / "own"};
  for (const Argv& options : {Argv{}, by_checksum}) {
    const std::string stripped = Stripped(Library(), options);
    EXPECT_EQ(NameAt(Read(stripped, dir_ / "own"), hidden), "hidden_helper");
    EXPECT_EQ(Read(stripped, dir_ / "other")->header().source, SymbolSource::kDynamic);
  }
}

TEST_F(ElfSources, NamesTheBodyThatAVdsoFunctionJumpsTo) {
  const std::string source = dir_.Write(
      "vdso.c",
      "static __attribute__((noipa)) int body(int* p) { while (*p % 7) *p += p[1]; return 0; }\n"
      "int __vdso_clock_gettime(int* p) { return body(p); }");
  const std::string built =
      Compile(source, {"-shared", "-fPIC", "-nostdlib", "-Wl,-soname,linux-vdso.so.1"});
  EXPECT_EQ(NameAt(Read(Stripped(built)), AddressOf(built, "body") + 4), "__vdso_clock_gettime");
}

TEST_F(ElfSources, ReadsGoTablesHoweverTheyAreLinked) {
  const std::string source = SourcePath("tests/workloads/symbols/spin.go");
  for (const Argv& options : {Argv{}, Argv{"-buildmode=pie", "-ldflags=-linkmode=external"}}) {
    OutputOf(Argv{"env", "GOCACHE=" + BuildPath("go-cache"), "GOFLAGS=", "go", "build", "-o",
                  dir_ / "go"} +
             options + Argv{source});
    const TablePtr table = Read(Stripped(dir_ / "go"));
    EXPECT_EQ(table->header().source, SymbolSource::kGo);
    for (const std::string name : {"main.hotInGo", "runtime.mallocgc"}) {
      EXPECT_EQ(NameAt(table, AddressOf(dir_ / "go", name)), name);
    }
  }
}

TEST_F(ElfSources, SurvivesDamagedFiles) {
  const std::string whole = Must(ReadFile(Library()));
  std::mt19937 random(2);
  int readable = 0;
  for (int round = 0; round < 500; ++round) {
    std::string bytes = whole;
    for (int i = 0; i < 40; ++i) {
      const size_t at = random() % 2500;  // Headers and tables lie at both ends.
      bytes[i % 2 == 0 ? at : bytes.size() - 1 - at] = static_cast<char>(random());
    }
    const UniqueFd file = Must(OpenFile(dir_.Write("damaged", bytes), O_RDONLY));
    const Result<ElfSymbols> symbols = ReadElfSymbols(file.get());
    if (!symbols.ok()) continue;
    ++readable;
    Must(TableOf(symbols->list)->ForEach([](const SymbolTable::Symbol&) { return Status(); }));
  }
  EXPECT_GT(readable, 100);
}

TEST_F(ElfSources, GeneratedFileListsTheSameSymbolsInBinutils) {
  StringSink elf;
  Must(WriteSymbolElf(*Read(Library("lld")), "\x12\x34\x56", elf));
  const std::string path = dir_.Write("generated", elf.bytes());
  EXPECT_EQ(AddressOf(path, "hidden_helper"), AddressOf(Library("lld"), "hidden_helper"));
  const Outcome listing = RunCommand({"readelf", "--all", path});
  EXPECT_EQ(listing.err, "");
  EXPECT_NE(listing.out.find("Build ID: 123456\n"), std::string::npos);
}

}  // namespace
}  // namespace profd::test
