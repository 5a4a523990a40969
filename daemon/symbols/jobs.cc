#include "symbols/jobs.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/bytes.h"
#include "symbols/demangle.h"
#include "symbols/elf_symbols.h"
#include "symbols/job_protocol.h"
#include "symbols/kallsyms.h"
#include "symbols/perf_map.h"
#include "symbols/symbol_table.h"

namespace profd {
namespace {

constexpr uint64_t kMaxPerfMapBytes = 128 * kMiB;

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
  if (found.list.symbols.size() < ByteReader(argument).Varint()) return Reply(0, found.debug_link);
  DemangleAll(found.list);
  return Deliver(found.list, fds[0], found.debug_link);
}

// Of a map that is too long, the newest lines.
Result<std::string> ReadPerfMap(int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0) return SystemError("cannot examine the map");
  const uint64_t size = status.st_size;
  std::string text(std::min(size, kMaxPerfMapBytes), '\0');
  const uint64_t skipped = size - text.size();
  const ssize_t got = pread(fd, text.data(), text.size(), static_cast<off_t>(skipped));
  if (got < 0) return SystemError("cannot read the map");
  text.resize(got);
  if (skipped > 0) text.erase(0, text.find('\n'));
  return text;
}

Result<std::string> ExtractPerfMap(std::span<const int> fds, std::string_view /*argument*/) {
  SymbolList list{.source = SymbolSource::kPerfMap};
  if (fds.size() > 2) {
    // A rewritten map omits code that has been freed, which older samples still lie in.
    PROFD_ASSIGN(const TablePtr earlier, SymbolTable::Open(UniqueFd(dup(fds[2]))));
    PROFD_TRY(earlier->ForEach([&](const SymbolTable::Symbol& symbol) {
      list.symbols.push_back(
          {symbol.address, symbol.address + symbol.size, list.Keep(std::string(symbol.name))});
      return Status();
    }));
  }
  PROFD_ASSIGN(const std::string text, ReadPerfMap(fds[1]));
  ParsePerfMap(text, list.symbols);
  FlattenByOrder(list.symbols);
  if (list.symbols.empty()) return Reply(0);
  const uint64_t start = list.symbols.front().start;
  list.segments = {{start, start, list.symbols.back().end - start}};
  DemangleAll(list);
  return Deliver(list, fds[0]);
}

Result<std::string> ExtractKallsyms(std::span<const int> fds, std::string_view /*argument*/) {
  PROFD_ASSIGN(SymbolList list, ReadKernelSymbols(fds[1]));
  DemangleAll(list);
  return Deliver(list, fds[0]);
}

constexpr WorkerJob kJobs[] = {
    {kElfSymbolsJob, ExtractElf},
    {kPerfMapJob, ExtractPerfMap},
    {kKallsymsJob, ExtractKallsyms},
};

}  // namespace

std::span<const WorkerJob> SymbolJobs() { return kJobs; }

}  // namespace profd
