// Takes the symbols of sampled programs and libraries while their files can still be reached.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "daemon/keep/symbols/debuginfod.h"
#include "daemon/keep/symbols/symbol_tasks.h"
#include "daemon/keep/symbols/table_shelf.h"
#include "daemon/record/binaries/inspector.h"
#include "daemon/record/binaries/mapped_file.h"

namespace profd {

// Thread-safe.
class BinaryCollector {
 public:
  BinaryCollector(TableShelf& shelf, SymbolTasks& tasks, Debuginfod& debuginfod)
      : shelf_(shelf), tasks_(tasks), debuginfod_(debuginfod) {}

  void OnFile(const InspectedFile& inspected);

  // A process that runs for weeks brings no further OnFile. If its binary's table has been lost or
  // could be richer, this looks for the file again, at most every few minutes.
  void Revisit(const StoredBinary& binary, const ProcessKey& process, const Placement& placement);

 private:
  struct Stamp {
    uint64_t device = 0;
    uint64_t inode = 0;
    uint64_t size = 0;
    uint64_t modified = 0;

    auto operator<=>(const Stamp&) const = default;
  };
  struct Reading {
    Nanos next = 0;
    // What the last one found, so that looking for a debug file again need not parse the binary.
    std::string key;
    uint32_t symbols = 0;  // Of the key's table, once this file had gone into it.
    std::string debug_link;
  };
  struct Visits {
    Nanos if_lost = 0;
    Nanos if_held = 0;
  };
  struct File;

  static Stamp StampOf(int fd);
  bool Claim(const File& file);
  bool ClaimVisit(const std::string& key);
  Status Visit(const FileUse& use, const Identity& identity);
  Reading LastReading(const Stamp& stamp);
  void Postpone(const File& file, Nanos delay);
  Status ReadOwnSymbols(const std::shared_ptr<File>& file, JobTurn* turn);
  void ReadDebugFile(const File& file, const std::string& debug_link);
  void Download(const std::shared_ptr<File>& file);
  void ExtractWith(const File& file, const std::vector<UniqueFd>& debug_files);
  Result<Extracted> Extract(const File& file, const std::vector<UniqueFd>& debug_files,
                            JobTurn* turn = nullptr);
  Status ShareWithTwins(const Identity& own);
  Status Lend(const std::string& from, const std::string& to);

  TableShelf& shelf_;
  SymbolTasks& tasks_;
  Debuginfod& debuginfod_;
  std::mutex mutex_;
  std::map<Stamp, Reading> readings_;         // Copies of a file have one key.
  std::map<std::string, Visits> next_visit_;  // By key.
};

}  // namespace profd
