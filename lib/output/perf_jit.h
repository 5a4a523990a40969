// Keeps perf from misnaming JIT code. It would read the process's perf map, in which an address has
// one name for all time, so the file lays other mappings over that code as each sample needs them.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "lib/symbols/symbolizer.h"
#include "lib/symbols/table_builder.h"

namespace profd {

// An invented file that holds each function of a process at an offset of its own.
struct JitFile {
  StoredBinary binary;
  SymbolList symbols;
};

class PerfJit {
 public:
  struct Answer {
    JitName::Verdict verdict = JitName::Verdict::kUnlisted;
    const StoredBinary* overlay = nullptr;  // Null if the frame's own mapping will do.
    Placement placement;
  };

  // Without files, as outside a bundle, it can only hide the addresses that were reused.
  PerfJit(Symbolizer& symbolizer, bool with_files)
      : symbolizer_(symbolizer), with_files_(with_files) {}

  // The same question always gets the same answer, though the process's table may grow meanwhile.
  Answer At(const StoredProcess& process, uint64_t address, Nanos time);

  std::vector<JitFile> TakeFiles();

 private:
  struct Period {
    Nanos begin = 0;
    JitName::Verdict verdict = JitName::Verdict::kUnlisted;
    std::optional<uint64_t> file_offset;  // Of the overlay.
  };
  struct Range {
    uint64_t begin = 0;
    std::map<Nanos, Period> periods;  // By end.
  };
  struct Process {
    std::optional<JitFile> file;
    std::map<std::tuple<uint64_t, uint64_t, std::string>, uint64_t> offsets;  // By function.
    std::map<uint64_t, Range> ranges;                                         // By end.
  };

  std::optional<Answer> Recall(const ProcessKey& key, uint64_t address, Nanos time) const;
  void Learn(const StoredProcess& stored, uint64_t address, Nanos time);
  static uint64_t OffsetOf(Process& process, const SymbolTable::Function& function);

  Symbolizer& symbolizer_;
  const bool with_files_;
  const StoredBinary nameless_{{BinaryKind::kAnonymous, "[jit]"}};
  std::map<ProcessKey, Process> processes_;
  size_t answers_ = 0;
};

}  // namespace profd
