// Names the frames of one export, and keeps count of the names that it could not get.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "lib/recording/window.h"
#include "lib/symbols/jit_name.h"
#include "lib/symbols/source_lines.h"

namespace profd {

struct FoundTable {
  TablePtr table;     // Null if there is none.
  bool lost = false;  // There should be one.
  bool late = false;  // One with more names may be on its way.
  Nanos checked = 0;  // As for NameJitCode.
};

// Tables by their keys (symbols/table_key.h). A failure means that asking again may help.
class TableSource {
 public:
  virtual ~TableSource() = default;

  virtual Result<FoundTable> Find(const std::string& key) = 0;

  // These two wait for no table.
  virtual Result<bool> IsLost(const std::string& key) = 0;
  virtual Result<std::vector<std::string>> KeysStartingWith(const std::string& prefix) = 0;

  // A line table for each request. Unless a source can read binaries, it has only what it stores.
  virtual Result<std::vector<FoundTable>> FindLines(std::span<const LineRequest> requests,
                                                    const std::function<bool()>& cancelled);

  // For a table that an export has made up, and that its reader will ask for shortly.
  virtual void Keep(const std::string& /*key*/, const TablePtr& /*table*/) {}
};

// A simpler source, which gives a table or null and has lost nothing.
using TableLoader = std::function<TablePtr(const std::string& key)>;

// JIT code, whose names belong to the process. Any other frame has one name in all processes.
bool NameDependsOnProcess(const StoredBinary& binary);

// The key of the table that names the binary's code, or empty if there is none.
std::string TableKeyOf(const std::string& boot_id, const StoredBinary& binary,
                       const StoredProcess& process);

// "libc.so.6", "[kernel]", "[ext4]", "[vdso]", "[jit]", "[python]", "[java]" or "[unknown]". Raw
// bytes.
std::string BinaryLabel(const StoredBinary& binary);

// The first few, and how many more.
std::string ListOfLabels(const std::set<std::string>& labels);

// "py::Class.method:FILE" or "package.Class.method". Raw bytes.
std::string RuntimeFunctionName(const FileName& function);

struct FrameName {
  // Demangled, and raw bytes: see Printable. Without a name it is `binary+0xoffset`, at the
  // function's first byte if that is known.
  std::string text;
  // The frame offsets that have this text too, with 1 taken off a return address. May be empty.
  uint64_t same_from = 0;
  uint64_t same_until = 0;
  // For JIT code, the times at which it has this text, and how sure that is.
  Nanos from = 0;
  Nanos until = kNever;
  JitName::Verdict verdict = JitName::Verdict::kDated;
};

// Holds a bounded cache of tables. For one thread and one boot; from SymbolStore::NewSymbolizer.
class Symbolizer {
 public:
  Symbolizer(std::string boot_id, std::unique_ptr<TableSource> source);
  Symbolizer(std::string boot_id, TableLoader loader);
  Symbolizer(const Symbolizer&) = delete;
  ~Symbolizer();

  // About a microsecond, so cache it per frame. `return_address` is false for the first kernel
  // frame and the first user frame of a stack, and true for their callers.
  FrameName Name(const Dictionary& dictionary, const Frame& frame, const StoredProcess& process,
                 bool return_address, Nanos time = 0);
  JitName NameJit(const StoredProcess& process, uint64_t address, Nanos time);

  // Null if there is none. The first counts a missing table against the answer.
  TablePtr TableOf(const StoredBinary& binary, const StoredProcess& process);
  FoundTable Find(const std::string& key);

  // For an answer that leaves naming to its reader: counts the binary if its table is lost.
  void ExpectTableOf(const StoredBinary& binary);
  void NoteLost(const StoredBinary& binary, const StoredProcess& process) {
    NoteMissing(lost_, binary, process);
  }

  std::vector<std::string> KeysStartingWith(const std::string& prefix);

  // Lets this and later symbolizers of its source find the table.
  void Keep(const std::string& key, const TablePtr& table);

  // Adds the lines of the window's native frames to lines(), which may take seconds.
  Status LoadLines(const Window& window, const Filter& filter);
  const SourceLines& lines() const { return lines_; }

  // After a failure, names have been left out that asking again may give, so there is no answer.
  const Status& status() const { return status_; }

  // How many binaries lack their names so far, and what the user should know of them.
  size_t lacking() const { return lost_.size() + late_.size(); }
  std::vector<std::string> Warnings() const;

  const std::string& boot_id() const { return boot_id_; }

 private:
  struct Cache;

  FoundTable FindFor(const StoredBinary& binary, const StoredProcess& process);
  void NoteMissing(std::set<std::string>& labels, const StoredBinary& binary,
                   const StoredProcess& process);
  template <typename T>
  T Take(Result<T> result);

  std::string boot_id_;
  std::unique_ptr<TableSource> source_;
  std::unique_ptr<Cache> cache_;
  Status status_;
  std::set<std::string> lost_;  // Labels.
  std::set<std::string> late_;
  std::map<std::string, TablePtr> kept_;
  SourceLines lines_;
};

// With a hole, if an answer lacks the names of any binaries.
WindowFacts WithLostNames(WindowFacts facts, size_t lacking);

}  // namespace profd
