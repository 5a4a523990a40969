// Lines agree with addr2line on optimised builds of profd's own code.
#include <fcntl.h>
#include <fmt/format.h>

#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "support/check.h"
#include "support/child.h"
#include "support/paths.h"
#include "worker/elf/elf_tables.h"
#include "worker/elf/identify.h"
#include "worker/names/line_job.h"

namespace profd::test {
namespace {

std::string Place(std::string_view file, std::string_view line) {
  return line == "?" || line == "0"
             ? "?"
             : fmt::format("{}:{}", std::filesystem::path(file).filename().string(), line);
}

void ExpectAgreement(const std::string& binary, const std::string& reader) {
  const UniqueFd fd = Must(OpenFile(binary, O_RDONLY));
  const ElfFile file = Must(ElfFile::Open(fd.get()));
  const CodeSegment code = CodeSegmentsOf(file).at(0);
  LineJob job{.identity = DecodeIdentity(EncodeIdentity(file), fd.get()).value()};
  std::string addresses;
  for (uint64_t at = 0; at < code.size; at += code.size / 3000 + 1) {
    job.offsets.insert(code.file_offset + at);
    addresses += fmt::format("{:#x}\n", code.address + at);
  }
  WantedFiles wanted;
  const int fds[] = {fd.get()};
  const LineTable lines = ReadLines(fds, job, wanted).value();

  const TempDir dir;
  const std::string answer =
      OutputOf({reader, "-ia", "-e", binary, "@" + dir.Write("addresses", addresses)});
  std::map<uint64_t, Argv> theirs;
  Argv* places = nullptr;
  for (std::string_view line : Split(Trim(answer), '\n')) {
    line = line.substr(0, line.find(" (discriminator"));
    if (line.starts_with("0x")) {
      places =
          &theirs[std::stoull(std::string(line), nullptr, 16) - code.address + code.file_offset];
    } else if (places != nullptr) {
      places->push_back(Place(line.substr(0, line.rfind(':')), line.substr(line.rfind(':') + 1)));
    }
  }
  int inlined = 0;
  for (const auto& [offset, expected] : theirs) {
    Argv ours;
    for (const SourceFrame& frame : lines.At(offset))
      ours.push_back(Place(frame.file, std::to_string(frame.line)));
    if (ours.empty()) ours = {"?"};
    EXPECT_EQ(ours, expected) << std::hex << offset;
    inlined += ours.size() > 2;
  }
  EXPECT_GT(inlined, 500);
}

struct Tools {
  std::string name, compiler, format, reader;
};
void PrintTo(const Tools& tools, std::ostream* out) { *out << tools.name; }

class Addr2line : public testing::TestWithParam<Tools> {};

TEST_P(Addr2line, AgreesOnOptimisedCode) {
  const TempDir dir;
  OutputOf({GetParam().compiler, GetParam().format, "-std=c++20", "-O2", "-shared", "-fPIC", "-I",
            SourcePath(""), "-o", dir / "code.so", SourcePath("lib/symbols/line_table.cc"),
            SourcePath("daemon/record/runtimes/hotspot_layout.cc")});
  ExpectAgreement(dir / "code.so", GetParam().reader);
}

// For DWARF 5, binutils 2.40 gives some lines the wrong file and misses clang's inlined functions.
INSTANTIATE_TEST_SUITE_P(, Addr2line,
                         testing::Values(Tools{"Gcc4", "g++", "-gdwarf-4", "addr2line"},
                                         Tools{"Gcc5", "g++", "-gdwarf-5", "llvm-addr2line"},
                                         Tools{"Clang5", "clang++-19", "-gdwarf-5",
                                               "llvm-addr2line"}),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace profd::test
