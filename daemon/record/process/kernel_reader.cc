#include "daemon/record/process/kernel_reader.h"

#include <elf.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "daemon/record/process/bpf_programs.h"
#include "lib/base/bytes.h"
#include "lib/base/machine.h"
#include "lib/base/text.h"

namespace profd {
namespace {

// kallsyms gives no sizes. Trampolines, whose sizes nothing else gives, fit in a page.
constexpr uint64_t kLongestGeneratedCode = 4096;

// These do interrupts' work straight from the idle loop, outside the marked sections.
bool RunsDeferredWork(std::string_view name) {
  name = name.substr(0, name.find('.'));
  return name == "handle_softirqs" || name == "__do_softirq" || name == "do_softirq" ||
         name == "__flush_smp_call_function_queue";
}

// Stops at the top of the address space rather than wrap around.
uint64_t EndOf(uint64_t start, uint64_t size) { return start + std::min(size, UINT64_MAX - start); }

void CutOverlaps(std::vector<KernelRange>& ranges) {
  std::ranges::sort(ranges, {}, &KernelRange::start);
  for (size_t i = 1; i < ranges.size(); ++i) {
    ranges[i - 1].end = std::min(ranges[i - 1].end, ranges[i].start);
  }
}

}  // namespace

KernelLayout ReadKernelLayout(const SystemRoots& roots) {
  KernelLayout layout;
  std::map<std::string, uint64_t, std::less<>> marks;
  std::ifstream file(roots.host + roots.proc + "/kallsyms");
  for (std::string line; std::getline(file, line);) {
    std::string_view rest = line;
    const uint64_t address = ParseInteger<uint64_t>(TakeWord(rest), 16).value_or(0);
    TakeWord(rest);
    const std::string_view name = Trim(rest.substr(0, rest.find('\t')));
    const std::string_view owner = Trim(rest.substr(std::min(rest.find('\t'), rest.size())));
    if (address == 0) continue;
    if (owner == "[bpf]" || owner.starts_with("[__builtin__")) {
      layout.generated_code.push_back(
          {address, EndOf(address, kLongestGeneratedCode), std::string(name)});
    } else if (owner.empty()) {
      auto& open = layout.interrupt_code;
      if (!open.empty() && open.back().end == 0 && address > open.back().start) {
        open.back().end = address;
      }
      if (RunsDeferredWork(name)) open.push_back({address, 0});
      if (name.starts_with('_') && name.find("text") != name.npos) marks.emplace(name, address);
    }
  }
  layout.text = {marks[std::string(KernelStartSymbol(kHostMachine))], marks["_etext"]};
  for (const std::string section : {"__irqentry_text", "__softirqentry_text"}) {
    const KernelRange range{marks[section + "_start"], marks[section + "_end"]};
    if (range.start != 0) layout.interrupt_code.push_back(range);
  }
  // Seccomp filters lie between BPF programs and have no symbol, so the next symbol is no bound.
  const std::map<uint64_t, uint32_t> lengths = BpfFunctionLengths();
  for (KernelRange& code : layout.generated_code) {
    if (const auto known = lengths.find(code.start); known != lengths.end())
      code.end = EndOf(code.start, known->second);
  }
  CutOverlaps(layout.generated_code);
  return layout;
}

std::vector<KernelRange> ParseModules(std::string_view text) {
  std::vector<KernelRange> modules;
  for (const std::string_view line : Split(text, '\n')) {
    const auto fields = Split(line, ' ');
    if (fields.size() < 6 || !fields[5].starts_with("0x")) continue;
    const uint64_t size = ParseInteger<uint64_t>(fields[1]).value_or(0);
    const uint64_t start = ParseInteger<uint64_t>(fields[5].substr(2), 16).value_or(0);
    if (start != 0) modules.push_back({start, EndOf(start, size), std::string(fields[0])});
  }
  // The size includes the module's data, which since Linux 6.4 lies elsewhere.
  CutOverlaps(modules);
  return modules;
}

std::string BuildIdInNotes(std::string_view notes) {
  const auto read_padded = [](ByteReader& in, uint32_t size) {
    return in.Bytes((uint64_t{size} + 3) / 4 * 4).substr(0, size);
  };
  for (ByteReader in(notes); !in.empty();) {
    const auto note = in.Raw<Elf64_Nhdr>();
    const std::string_view owner = read_padded(in, note.n_namesz);
    const std::string_view content = read_padded(in, note.n_descsz);
    if (note.n_type == NT_GNU_BUILD_ID && owner.starts_with("GNU")) return std::string(content);
  }
  return "";
}

}  // namespace profd
