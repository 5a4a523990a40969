// All that the worker reads from a binary: its ID, unwind rules, symbols and lines. The input is
// the file.
#include <elf.h>

#include <algorithm>

#include "fuzz/symbol_checks.h"
#include "lib/base/bytes.h"
#include "lib/base/file.h"
#include "support/paths.h"
#include "worker/elf/identify.h"
#include "worker/elf/jobs.h"
#include "worker/elf/rule_table.h"
#include "worker/elf/runtime_exports.h"
#include "worker/names/elf_symbols.h"
#include "worker/names/line_job.h"

namespace profd::fuzz {
namespace {

Result<std::string> RunBinaryJob(std::string_view name, int fd) {
  return std::ranges::find(BinaryJobs(), name, &WorkerJob::name)->run({&fd, 1}, "");
}

void CheckLines(int fd, const Identity& identity) {
  LineJob job{.identity = identity, .supplement_sought = true};
  for (uint64_t offset = 0; offset < 4096; offset += 5) job.offsets.insert(offset);
  WantedFiles wanted;
  const std::optional<LineTable> lines = ReadLines({&fd, 1}, job, wanted);
  if (!lines || lines->empty()) return;
  LineTable copy;
  Expect(copy.Add(*ValueOf(TableFromBytes(ValueOf(EncodeTable(lines->ToSymbols())))), job.offsets)
             .ok());
  for (const uint64_t offset : job.offsets) {
    for (const SourceFrame& frame : copy.At(offset)) {
      Expect(IsPrintable(frame.function) && IsPrintable(frame.file));
    }
  }
}

bool RunElf(std::string_view bytes) {
  const UniqueFd file = FileWith(bytes);
  const int fd = file.get();
  const Result<std::string> id = RunBinaryJob(kIdentifyJob, fd);
  if (!Accepted(id)) return false;
  ByteReader reply(*id);
  const std::optional<Identity> identity = DecodeIdentity(reply.String(), fd);
  Expect(identity && (reply.empty() || DecodeRuntimeExports(reply.rest())));
  CheckLines(fd, identity.value());

  // The daemon must not refuse what the worker builds.
  const Result<std::string> rules = RunBinaryJob(kUnwindRulesJob, fd);
  if (Accepted(rules)) Expect(RuleTable::Parse(*rules).ok());

  // It is offered as its own debug file too.
  const Result<ElfSymbols> symbols = ReadElfSymbols(fd, {&fd, bytes.size() % 2});
  if (!Accepted(symbols)) return false;
  CheckedTableOf(symbols->list);
  return rules.ok() && !symbols->list.symbols.empty();
}

template <typename T>
std::string Patched(std::string bytes, size_t offset, T value) {
  return bytes.replace(offset, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
}

std::vector<std::string> ElfSeeds() {
  const std::string whole = ValueOf(ReadFile(test::BuildPath("tests/fuzz/sample.so")));
  const auto header = *reinterpret_cast<const Elf64_Ehdr*>(whole.data());
  std::string stripped = whole;
  for (size_t i = 0; i < header.e_shnum; ++i) {
    const size_t at = header.e_shoff + i * sizeof(Elf64_Shdr) + offsetof(Elf64_Shdr, sh_type);
    if (whole[at] == SHT_SYMTAB) stripped = Patched(whole, at, Elf64_Word{SHT_PROGBITS});
  }
  const std::string without_sections = Patched(
      Patched(whole, offsetof(Elf64_Ehdr, e_shnum), uint32_t{0}), offsetof(Elf64_Ehdr, e_shoff), 0);
  return {whole,
          whole + '\0',
          ValueOf(ReadFile(test::BuildPath("tests/fuzz/lines.so"))),
          stripped,
          without_sections.substr(0, header.e_shoff),
          Patched(whole, whole.rfind("gopclntab"), 'n'),
          Patched(stripped, offsetof(Elf64_Ehdr, e_machine), Elf64_Half{EM_AARCH64})};
}

}  // namespace

Target ElfTarget() { return {"elf", RunElf, ElfSeeds}; }

}  // namespace profd::fuzz
