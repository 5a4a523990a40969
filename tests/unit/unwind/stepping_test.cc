// Real programs, unwound at every instruction that they run.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/child.h"
#include "support/paths.h"
#include "unit/unwind/stepper.h"
#include "worker/elf/cfi_functions.h"
#include "worker/names/stub_symbols.h"

namespace profd::test {
namespace {

Argv SplitWords(const std::string& text) {
  Argv words;
  for (const std::string_view word : Split(text, ' ')) words.emplace_back(word);
  return words;
}

std::string Build(const TempDir& dir, const std::string& options, bool with_assembly = false,
                  const std::string& compiler = "gcc") {
  Argv command = SplitWords(compiler + " -O2 -fno-builtin -fno-optimize-sibling-calls " + options);
  command = command + Argv{"-o", dir / "steps", SourcePath("tests/workloads/stacks/steps.c")};
  if (with_assembly) {
    command = command + Argv{"-DWITH_ASSEMBLY", SourcePath("tests/workloads/stacks/frames.S")};
  }
  OutputOf(command);
  return dir / "steps";
}

TEST(Assembly, IsUnwoundWhereverItKeepsItsCfaAndRegisters) {
  const TempDir dir;
  ExpectWhole(StepThrough(Build(dir, "-pie", true), "registers"));
}

TEST(Assembly, GetsNoCallerFromARegisterThatACalleeChanged) {
  const TempDir dir;
  EXPECT_GT(ExpectNoWrongCaller(StepThrough(Build(dir, "-pie", true), "clobbered")), 0U);
}

TEST(Musl, IsUnwoundAtAlmostEveryInstructionAndNeverWrongly) {
  for (const char* options : {"-static", "-static -s", "-pie"}) {
    SCOPED_TRACE(options);
    const TempDir dir;
    const Steps steps = StepThrough(Build(dir, options, false, "musl-gcc"), "library");
    EXPECT_GT(steps.size(), 3000U);
    EXPECT_LE(ExpectNoWrongCaller(steps), steps.size() / 100);
  }
}

class Plt : public testing::TestWithParam<std::string> {
 protected:
  bool Has(const std::string& option) { return GetParam().find(option) != std::string::npos; }

  TempDir dir_;
  const std::string program_ = Build(dir_, "-fuse-ld=" + GetParam());
  const Steps steps_ = StepThrough(program_, "stubs");
};

TEST_P(Plt, IsUnwoundAtEveryInstruction) {
  if (!Has("retpolineplt,-z,lazy")) return ExpectWhole(steps_);
  // On its way to the resolver, each of 4 stubs runs the retpoline's 2 instructions with more
  // pushed.
  EXPECT_LE(ExpectNoWrongCaller(steps_), 8U);
}

TEST_P(Plt, NamesEachStubAfterItsFunction) {
  const UniqueFd fd = Must(OpenFile(program_, O_RDONLY));
  const ElfFile file = Must(ElfFile::Open(fd.get()));
  SymbolList list;
  for (const auto& [entry, name] : SymbolsOf(file, SHT_SYMTAB)) {
    if (entry.st_size == 0 || entry.st_shndx == SHN_UNDEF) continue;
    const bool global = GELF_ST_BIND(entry.st_info) == STB_GLOBAL;
    list.symbols.push_back({entry.st_value, entry.st_value + entry.st_size, name,
                            global ? Binding::kGlobal : Binding::kLocal});
  }
  AddPltStubs(file, list);

  // A header has no name, so the names of each call's instructions must all be alike.
  std::vector<std::set<std::string_view>> calls;
  for (size_t i = 1; i < steps_.size(); ++i) {
    const SteppedInstruction& step = steps_[i];
    if (!step.in_plt) continue;
    if (!steps_[i - 1].in_plt) calls.emplace_back();
    for (const RawSymbol& symbol : list.symbols) {
      if (symbol.start > step.address || step.address >= symbol.end) continue;
      calls.back().insert(symbol.name);
    }
    EXPECT_FALSE(calls.back().empty()) << "at " << std::hex << step.address;
  }
  std::vector<std::set<std::string_view>> expected;
  for (int i = 0; i < 2; ++i) {
    expected.insert(expected.end(), {{"strlen@plt"}, {"strchr@plt"}});
    // A static program has stubs only for indirect functions.
    if (!Has("-static")) expected.insert(expected.end(), {{"labs@plt"}, {"abs@plt"}});
  }
  EXPECT_EQ(calls, expected);
}

INSTANTIATE_TEST_SUITE_P(
    Linkers, Plt,
    testing::Values("bfd -Wl,-z,lazy", "bfd -Wl,-z,now", "bfd -fno-pie -no-pie",
                    "bfd -Wl,-z,ibtplt", "bfd -Wl,-z,ibtplt,-z,now",
                    "bfd -Wl,--no-ld-generated-unwind-info",
                    "bfd -Wl,-z,ibtplt,--no-ld-generated-unwind-info", "bfd -static",
                    "bfd -static -Wl,-z,ibtplt", "bfd -static-pie", "gold -Wl,-z,lazy",
                    "gold -Wl,-z,now", "gold -Wl,--no-ld-generated-unwind-info", "gold -static",
                    "lld -Wl,-z,lazy", "lld -Wl,-z,now", "lld -Wl,-z,force-ibt",
                    "lld -Wl,-z,retpolineplt,-z,lazy", "lld -Wl,-z,retpolineplt,-z,now",
                    "lld -static", "lld -static -Wl,-z,force-ibt",
                    "lld -static -Wl,-z,retpolineplt", "mold -Wl,-z,lazy", "mold -Wl,-z,now",
                    "mold -fno-pie -no-pie", "mold -static"),
    [](const testing::TestParamInfo<std::string>& options) {
      std::string name = options.param;
      std::ranges::replace_if(name, [](char letter) { return std::isalnum(letter) == 0; }, '_');
      return name;
    });

TEST(NoPlt, IsUnwoundAtEveryInstruction) {
  const TempDir dir;
  ExpectWhole(StepThrough(Build(dir, "-fno-plt"), "stubs"));
}

struct BoltRun {
  std::string name;
  std::string link;
  std::string bolt;
};

void PrintTo(const BoltRun& run, std::ostream* out) { *out << run.name; }

class Bolt : public testing::TestWithParam<BoltRun> {
 protected:
  Bolt() {
    const char* bolt = access("/usr/bin/llvm-bolt-16", X_OK) == 0 ? "llvm-bolt-16" : "llvm-bolt-19";
    OutputOf(Argv{bolt, Build(dir_, GetParam().link), "-o", program_} +
             SplitWords(GetParam().bolt));
  }

  TempDir dir_;
  const std::string program_ = dir_ / "bolted";
};

TEST_P(Bolt, OutputIsUnwoundAtEveryInstruction) { ExpectWhole(StepThrough(program_, "stubs")); }

TEST_P(Bolt, OutputHasOneEntryForEachFunction) {
  const UniqueFd fd = Must(OpenFile(program_, O_RDONLY));
  const ElfFile file = Must(ElfFile::Open(fd.get()));
  const auto starts = [](const std::vector<CfiFunction>& functions) {
    std::multiset<uint64_t> all;
    for (const CfiFunction& function : functions) all.insert(function.start);
    return all;
  };
  const auto in_section = starts(FunctionsInSection(file, *file.FindSection(".eh_frame")));
  EXPECT_EQ(in_section, starts(FunctionsInSearchTable(file)));
  size_t found = 0;
  for (const auto& [entry, name] : SymbolsOf(file, SHT_SYMTAB)) {
    if (name == "main" || name == "run" || name == "stubs")
      found += in_section.count(entry.st_value);
  }
  EXPECT_EQ(found, 3U);
}

INSTANTIATE_TEST_SUITE_P(
    Modes, Bolt,
    testing::Values(BoltRun{"AllMoved", "-Wl,--emit-relocs", "--lite=0"},
                    BoltRun{"SomeLeftInPlace", "-Wl,--emit-relocs", "--skip-funcs=run"},
                    BoltRun{"RewrittenInPlace", "-pie", "--skip-funcs=run"},
                    BoltRun{"Static", "-static -Wl,--emit-relocs", "--funcs=stubs,main"}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace profd::test
