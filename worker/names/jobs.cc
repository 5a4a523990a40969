#include "worker/names/jobs.h"

#include <sys/mman.h>

#include <algorithm>

#include "lib/base/bytes.h"
#include "lib/symbols/symbol_table.h"
#include "worker/names/demangle.h"
#include "worker/names/elf_symbols.h"
#include "worker/names/jit_update.h"
#include "worker/names/job_protocol.h"
#include "worker/names/kallsyms.h"
#include "worker/names/line_job.h"

namespace profd {
namespace {

std::string Reply(uint64_t table_bytes, std::string_view note = "") {
  std::string reply;
  PutVarint(reply, table_bytes);
  return reply.append(note.substr(0, kMaxSymbolName));
}

// The sandbox forbids writing to files, but not to shared memory.
Result<std::string> Deliver(const SymbolList& list, int output, std::string_view note = "") {
  PROFD_ASSIGN(const std::string table, EncodeTable(list));
  void* shared = mmap(nullptr, table.size(), PROT_WRITE, MAP_SHARED | MAP_POPULATE, output, 0);
  if (shared == MAP_FAILED) return SystemError("cannot map the table");
  std::ranges::copy(table, static_cast<char*>(shared));
  munmap(shared, table.size());
  return Reply(table.size(), note);
}

void DemangleAll(SymbolList& list) {
  for (RawSymbol& symbol : list.symbols) {
    if (auto plain = Demangle(symbol.name)) symbol.name = list.Keep(*std::move(plain));
  }
}

Result<std::string> ExtractElf(std::span<const int> fds, std::string_view argument) {
  PROFD_ASSIGN(ElfSymbols found, ReadElfSymbols(fds[1], fds.subspan(2)));
  const uint64_t names = std::ranges::count_if(
      found.list.symbols, [](const RawSymbol& symbol) { return !symbol.name.empty(); });
  if (names < ByteReader(argument).Varint()) return Reply(0, found.debug_link);
  DemangleAll(found.list);
  return Deliver(found.list, fds[0], found.debug_link);
}

Result<TablePtr> OpenTable(int fd) { return SymbolTable::Open(UniqueFd(dup(fd))); }

Result<std::string> Borrow(std::span<const int> fds, std::string_view /*argument*/) {
  PROFD_ASSIGN(const TablePtr own, OpenTable(fds[1]));
  PROFD_ASSIGN(const TablePtr lender, OpenTable(fds[2]));
  // The code has the same addresses in both, but may lie elsewhere in the file.
  SymbolList list{lender->header().source, own->header().machine, own->segments()};
  PROFD_TRY(lender->ForEach([&](const SymbolTable::Symbol& symbol) {
    list.symbols.push_back(
        {symbol.address, symbol.address + symbol.size, list.Keep(std::string(symbol.name))});
    return Status();
  }));
  return Deliver(list, fds[0]);
}

Result<std::string> ExtractJit(std::span<const int> fds, std::string_view argument) {
  const JitUpdate update = DecodeJitUpdate(argument);
  size_t next = 1;
  const int map = update.map.marks.empty() ? -1 : fds[next++];
  const int dump = update.dump.marks.empty() ? -1 : fds[next++];
  TablePtr earlier;
  if (next < fds.size()) {
    PROFD_ASSIGN(earlier, OpenTable(fds[next]));
  }
  PROFD_ASSIGN(const SymbolList list, UpdateJitSymbols(earlier.get(), map, dump, update));
  return Deliver(list, fds[0]);
}

Result<std::string> ExtractKallsyms(std::span<const int> fds, std::string_view /*argument*/) {
  PROFD_ASSIGN(SymbolList list, ReadKernelSymbols(fds[1]));
  DemangleAll(list);
  return Deliver(list, fds[0]);
}

Result<std::string> ExtractLines(std::span<const int> fds, std::string_view argument) {
  WantedFiles wanted;
  const std::optional<LineTable> lines =
      ReadLines(fds.subspan(1), LineJob::Decode(argument), wanted);
  return lines ? Deliver(lines->ToSymbols(), fds[0]) : Reply(0, wanted.Encode());
}

constexpr WorkerJob kJobs[] = {
    {kLinesJob, ExtractLines}, {kElfSymbolsJob, ExtractElf},    {kBorrowJob, Borrow},
    {kJitJob, ExtractJit},     {kKallsymsJob, ExtractKallsyms},
};

}  // namespace

std::span<const WorkerJob> SymbolJobs() { return kJobs; }

}  // namespace profd
