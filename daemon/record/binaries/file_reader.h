// The Inspector's background half: it opens files and has the worker read them.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <vector>

#include "daemon/base/lane_pool.h"
#include "daemon/base/log_quota.h"
#include "daemon/base/wakeup.h"
#include "daemon/record/binaries/change_watch.h"
#include "daemon/record/binaries/content.h"
#include "daemon/record/binaries/inspector.h"
#include "daemon/record/binaries/mapped_file.h"
#include "lib/base/hash.h"
#include "worker/sandbox/cpu_budget.h"

namespace profd {

// Thread-safe. A thread that hangs on a file keeps this alive, but after Stop uses nothing else.
class FileReader : public std::enable_shared_from_this<FileReader> {
 public:
  struct Found {
    uint64_t ticket = 0;
    // Null if the file could not be read: with `gone` for good, and otherwise perhaps only now.
    std::shared_ptr<Content> content;
    bool gone = false;
    bool deferred = false;     // Its user has no CPU allowance left.
    Nanos same_from = kNever;  // As in MappedFile.
    Nanos same_until = 0;
    int watch = ChangeWatch::kUnwatched;  // From after `same_until`.
  };
  struct Rules {
    std::shared_ptr<Content> content;
    Result<RuleTable> table;
    bool deferred = false;
  };
  struct Results {
    std::vector<Found> found;
    std::vector<Rules> rules;
  };

  FileReader(Worker& worker, Inspector::Options options, Wakeup stop);

  // Leads to a Found, unless it returns false or the file's device stalls. With `with_rules`, Rules
  // follow if nobody has claimed them.
  bool Find(uint64_t ticket, FileUse use, bool with_rules, Nanos expires);

  Results TakeResults();
  const CpuBudget& budget() const { return *budget_; }
  ChangeWatch& changes() { return changes_; }

  void Tick();
  void Stop();

 private:
  class OpenOnDemand;
  struct Known {
    std::shared_ptr<Content> content;
    uint64_t last_use = 0;
  };

  Status Examine(const FileUse& use, bool with_rules, Found& found);
  Result<MappedFile> Locate(const FileUse& use) const;
  Result<std::shared_ptr<Content>> ContentOf(const FileUse& use, const MappedFile& mapped,
                                             OpenOnDemand& file, Found& found);
  Result<std::shared_ptr<Content>> Identify(const FileName& name, int fd, JobTurn* turn);
  std::shared_ptr<Content> Recall(const FileStamp& stamp);
  std::shared_ptr<Content> Remember(const FileStamp& stamp, std::shared_ptr<Content> content);
  void Report(const FileUse& use, Content& content, OpenOnDemand& file);
  void FetchRules(const FileUse& use, const FileStamp& stamp,
                  const std::shared_ptr<Content>& content, OpenOnDemand& file);
  Result<RuleTable> ReadRules(int fd, const FileStamp& stamp, JobTurn* turn);
  Result<std::string> RunJob(std::string_view job, int fd, WorkerLimits limits, JobTurn* turn);
  template <typename T>
  void Post(std::vector<T>& queue, T result);

  Worker& worker_;
  const std::shared_ptr<CpuBudget> budget_;
  const Inspector::Options options_;
  const Wakeup stop_;
  const Result<UniqueFd> vdso_ = CopyVdso();
  const std::shared_ptr<Content> not_elf_;
  ChangeWatch changes_;
  LogQuota log_quota_;

  std::atomic<bool> stopped_ = false;
  std::shared_mutex outside_;  // Shared while the worker or on_file is in use.

  InheritingMutex mutex_;
  Results results_;
  std::atomic<Nanos> urgency_repaid_ = 0;  // When the time at raised priority is earned back.

  std::mutex known_mutex_;  // Which the recording thread never waits for.
  boost::unordered_flat_map<FileStamp, Known, WordsHash> known_;
  uint64_t uses_ = 0;

  LanePool finders_;
  LanePool parsers_;  // Apart, so that a long parse does not let short-lived files get away.
};

}  // namespace profd
