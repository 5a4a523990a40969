// Looks up source lines when they are asked for, in whatever files can still be had.
#pragma once

#include "daemon/keep/symbols/debuginfod.h"
#include "daemon/keep/symbols/symbol_tasks.h"
#include "daemon/keep/symbols/table_shelf.h"

namespace profd {

// Thread-safe.
class LineFinder {
 public:
  LineFinder(TableShelf& shelf, SymbolTasks& tasks, Debuginfod& debuginfod)
      : shelf_(shelf), tasks_(tasks), debuginfod_(debuginfod) {}

  // A table for each request. One that failed, or is not ready by the deadline, is late. A download
  // goes on past the deadline, for the next query.
  std::vector<FoundTable> Find(std::span<const LineRequest> requests, Nanos deadline,
                               const std::function<bool()>& cancelled);

 private:
  struct Answers;
  struct Search;

  void Start(const std::shared_ptr<Search>& search, bool remote);
  Result<TablePtr> Continue(Search& search, bool remote);
  void OpenBinary(Search& search);
  Status AddFiles(Search& search, const std::vector<std::string>& paths,
                  const std::string& build_id, bool remote);
  Result<Extracted> RunJob(const Search& search);

  TableShelf& shelf_;
  SymbolTasks& tasks_;
  Debuginfod& debuginfod_;
  std::counting_semaphore<> job_slots_{2};  // Each job may take a GiB.
};

}  // namespace profd
