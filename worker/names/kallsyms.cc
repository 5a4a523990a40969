#include "worker/names/kallsyms.h"

#include <unistd.h>

#include <algorithm>

#include "lib/base/machine.h"
#include "lib/base/text.h"

namespace profd {
namespace {

KallsymsLine ParseLine(std::string_view text) {
  KallsymsLine line;
  line.address = ParseInteger<uint64_t>(TakeWord(text), 16).value_or(0);
  const std::string_view type = TakeWord(text);
  line.type = type.empty() ? '?' : type[0];
  const size_t tab = std::min(text.find('\t'), text.size());
  line.name = Trim(text.substr(0, tab));
  line.module = Trim(text.substr(tab));
  return line;
}

}  // namespace

Status ReadKallsyms(int fd, const std::function<bool(const KallsymsLine&)>& visit) {
  std::string pending;
  char piece[16 * kKiB];
  while (true) {
    const ssize_t got = TEMP_FAILURE_RETRY(read(fd, piece, sizeof piece));
    if (got < 0) return SystemError("cannot read kallsyms");
    if (got == 0) return {};
    pending.append(piece, got);
    const size_t whole = pending.rfind('\n') + 1;
    for (const std::string_view line : Split(std::string_view(pending).substr(0, whole), '\n')) {
      if (!visit(ParseLine(line))) return {};
    }
    pending.erase(0, whole);
  }
}

void KernelSymbols::Add(const KallsymsLine& line) {
  if (!line.is_code() || line.name == "_etext" || line.name == "_einittext") {
    boundaries_.push_back(line.address);
    return;
  }
  if (line.name.empty() || line.name[0] == '$') return;
  Binding binding = Binding::kWeak;
  if (line.type == 'T') binding = Binding::kGlobal;
  if (line.type == 't') binding = Binding::kLocal;
  list_.symbols.push_back({line.address, 0, list_.Keep(std::string(line.name)), binding, false});
}

SymbolList KernelSymbols::Finish(uint64_t start, uint64_t end) && {
  list_.source = SymbolSource::kKallsyms;
  list_.machine = kHostMachine;
  list_.segments = {{start, 0, end - start}};
  std::erase_if(list_.symbols,
                [&](const RawSymbol& symbol) { return !list_.segments[0].Contains(symbol.start); });
  std::ranges::sort(boundaries_);
  for (RawSymbol& symbol : list_.symbols) {
    const auto boundary = std::ranges::upper_bound(boundaries_, symbol.start);
    symbol.end = boundary != boundaries_.end() ? std::min(*boundary, end) : end;
  }
  FlattenByNesting(list_.symbols);
  return std::move(list_);
}

Result<SymbolList> ReadKernelSymbols(int kallsyms_fd) {
  KernelSymbols symbols;
  uint64_t text = 0;
  uint64_t end = 0;
  PROFD_TRY(ReadKallsyms(kallsyms_fd, [&](const KallsymsLine& line) {
    if (!line.module.empty()) return false;  // The kernel's own come first.
    if (line.name == KernelStartSymbol(kHostMachine)) text = line.address;
    // What follows is run only while booting, and its memory is then reused.
    if (line.name == "_etext") end = line.address;
    symbols.Add(line);
    return true;
  }));
  if (text == 0 || end <= text) {
    return Error{Code::kPermissionDenied, "kallsyms does not show the kernel's addresses"};
  }
  return std::move(symbols).Finish(text, end);
}

}  // namespace profd
