#include "daemon/keep/symbols/symbol_store.h"

#include <poll.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <thread>

#include "daemon/base/host_path.h"
#include "daemon/keep/symbols/binary_collector.h"
#include "daemon/keep/symbols/jit_collector.h"
#include "daemon/keep/symbols/kernel_collector.h"
#include "daemon/keep/symbols/line_finder.h"
#include "lib/base/file.h"
#include "lib/base/shortage.h"
#include "lib/base/text.h"
#include "lib/recording/segment_reader.h"
#include "lib/symbols/exported_tables.h"
#include "lib/symbols/table_key.h"
#include "lib/symbols/used_code.h"

namespace profd {
namespace {

constexpr Nanos kExportPatience = 15 * kSecond;  // For all of an export's tables together.
constexpr Nanos kLinesPatience = 20 * kSecond;
constexpr Nanos kCaptureLinesPatience = 10 * kSecond;  // Other captures wait meanwhile.
constexpr Nanos kStopPatience = 5 * kSecond;
constexpr Nanos kShortestTick = 10 * kMillisecond;
constexpr const char* kTidyTask = "tidy";
constexpr const char* kTouchTask = "touch";
constexpr const char* kResumeTask = "resume";

// What tasks use, and so keep alive.
struct Parts {
  Parts(const std::string& state_dir, uint64_t budget, Worker& worker, const std::string& boot_id,
        Wakeup stop, Wakeup news_in)
      : own_boot_id(boot_id),
        news(std::move(news_in)),
        shelf(state_dir + "/symbols", budget, disk),
        tasks(worker, std::move(stop)),
        debuginfod(state_dir + "/debuginfod"),
        binaries(shelf, tasks, debuginfod),
        lines(shelf, tasks, debuginfod),
        jit(shelf, tasks, boot_id),
        kernel(shelf, tasks, boot_id, {.proc = HostPath("/proc")}) {}

  const std::string own_boot_id;
  Wakeup news;
  std::shared_ptr<Disk> disk = std::make_shared<Disk>();
  TableShelf shelf;
  SymbolTasks tasks;
  Debuginfod debuginfod;
  BinaryCollector binaries;
  LineFinder lines;
  ExportedTables exported;
  JitCollector jit;
  KernelCollector kernel;
};

// Gives a capture's own tables, and otherwise ones that are no older than itself, as far as a
// bounded wait allows.
class StoredTables : public TableSource {
 public:
  StoredTables(std::shared_ptr<Parts> parts, const std::string& boot_id, std::string directory,
               bool for_keeping)
      : parts_(std::move(parts)),
        this_boot_(boot_id == parts_->own_boot_id),
        directory_(std::move(directory)),
        for_keeping_(for_keeping) {}

  Result<FoundTable> Find(const std::string& key) override {
    if (TablePtr exported = parts_->exported.Find(key)) return FoundTable{std::move(exported)};
    PROFD_TRY(ListOwn());
    if (const auto own = own_.find(key); own != own_.end()) {
      const Result<TablePtr> table = OpenTableFile(own->second);
      if (!table.ok() && IsShortage(table.error())) return table.error();
      // A map that comes later may still name the code of a process that had none.
      if (table.ok() && ((*table)->header().symbols > 0 || !ParseJitKey(key))) {
        return FoundTable{*table};
      }
      if (!table.ok()) {
        PROFD_ASSIGN(FoundTable found, Await(key));
        found.lost = !found.table;
        return found;
      }
    }
    return Await(key);
  }

  Result<std::vector<FoundTable>> FindLines(std::span<const LineRequest> requests,
                                            const std::function<bool()>& cancelled) override {
    PROFD_TRY(ListOwn());
    std::vector<FoundTable> found(requests.size());
    std::vector<LineRequest> lacking;
    for (size_t i = 0; i < requests.size(); ++i) {
      const auto own = own_.find(LinesKey(requests[i].binary.identity));
      if (own != own_.end()) found[i].table = OpenTableFile(own->second).value_or(nullptr);
      if (!found[i].table) lacking.push_back(requests[i]);
    }
    std::vector<FoundTable> read = parts_->lines.Find(
        lacking, MonotonicNow() + (for_keeping_ ? kCaptureLinesPatience : kLinesPatience),
        cancelled);
    auto next = read.begin();
    for (FoundTable& answer : found) {
      if (!answer.table) answer = std::move(*next++);
    }
    return found;
  }

  void Keep(const std::string& key, const TablePtr& table) override {
    parts_->exported.Add(key, table);
  }

  Result<bool> IsLost(const std::string& key) override {
    if (BeingRead(key)) return false;
    PROFD_ASSIGN(const auto keys, KeysStartingWith(key));
    return std::ranges::count(keys, key) == 0;
  }

  // The capture's own come first.
  Result<std::vector<std::string>> KeysStartingWith(const std::string& prefix) override {
    PROFD_TRY(ListOwn());
    PROFD_ASSIGN(const auto shelved, parts_->shelf.KeysStartingWith(prefix));
    std::vector<std::string> keys;
    for (auto own = own_.lower_bound(prefix); own != own_.end() && own->first.starts_with(prefix);
         ++own) {
      keys.push_back(own->first);
    }
    std::ranges::copy_if(shelved, std::back_inserter(keys),
                         [&](const std::string& key) { return !own_.contains(key); });
    return keys;
  }

 private:
  Status ListOwn() {
    if (directory_.empty() || listed_) return {};
    const Result<std::vector<std::string>> names = ListDirectory(directory_);
    if (!names.ok() && IsShortage(names.error())) return names.error();
    for (const std::string& name : names.value_or({})) {
      const std::optional<TableFileName> table = ParseTableFileName(name);
      // Of two versions, the later.
      if (table) own_[table->key] = std::max(own_[table->key], JoinPath(directory_, name));
    }
    listed_ = true;
    return {};
  }

  Result<FoundTable> Await(const std::string& key) {
    const Nanos began = MonotonicNow();
    Result<FoundTable> found = AwaitUntil(key, began + patience_);
    patience_ -= MonotonicNow() - began;
    return found;
  }

  Result<FoundTable> AwaitUntil(const std::string& key, Nanos deadline) {
    if (ParseJitKey(key)) {
      parts_->tasks.Await(kResumeTask, deadline);
      return parts_->jit.Find(key, created_, deadline, for_keeping_);
    }
    if (this_boot_) parts_->kernel.Await(key, deadline);
    parts_->tasks.Await(key, deadline);
    const bool being_read = BeingRead(key);
    PROFD_ASSIGN(const TablePtr table, parts_->shelf.Find(key));
    // Each file that was identified gets a table, even one that has no names.
    return FoundTable{table, !table,
                      being_read && (!table || table->header().source < SymbolSource::kGo)};
  }

  bool BeingRead(const std::string& key) const {
    return IsKernelKey(key) ? this_boot_ && parts_->kernel.reading() : parts_->tasks.Pending(key);
  }

  const std::shared_ptr<Parts> parts_;
  const bool this_boot_;
  const std::string directory_;
  const bool for_keeping_;
  const Nanos created_ = MonotonicNow();
  Nanos patience_ = kExportPatience;
  bool listed_ = false;
  std::map<std::string, std::string> own_;  // Paths by key.
};

class TablesWithoutLines final : public StoredTables {
 public:
  using StoredTables::StoredTables;

  Result<std::vector<FoundTable>> FindLines(std::span<const LineRequest> requests,
                                            const std::function<bool()>& /*cancelled*/) override {
    return std::vector<FoundTable>(requests.size());
  }
};

// Marks the tables that the segment needs as used, and gets back those that are missing.
void KeepTablesOf(const Segment& segment, Parts& parts) {
  TableShelf& shelf = parts.shelf;
  const Result<Dictionary> entries = SegmentReader::ReadEntries(segment);
  if (!entries.ok()) return;
  const std::string& boot_id = segment.header->host.boot_id;
  const Dictionary& dictionary = *entries;
  for (const StoredBinary& binary : dictionary.binaries) {
    if (!NameDependsOnProcess(binary)) shelf.Touch(TableKeyOf(boot_id, binary, {}));
  }
  for (const StoredProcess& process : dictionary.processes) {
    for (const Placement& placement : process.placements) {
      const StoredBinary& binary = dictionary.binaries[dictionary.modules[placement.module]];
      if (NameDependsOnProcess(binary)) shelf.Touch(TableKeyOf(boot_id, binary, process));
      if (process.ended == kNever) parts.binaries.Revisit(binary, process.key, placement);
    }
  }
}

class Store final : public SymbolStore {
 public:
  explicit Store(std::shared_ptr<Parts> parts) : parts_(std::move(parts)) {
    parts_->tasks.Start(parts_, [&news = parts_->news] { news.Signal(); });
    parts_->tasks.Submit(kSegmentLane, kResumeTask, [&jit = parts_->jit] { (void)jit.Resume(); });
    Tick();
    thread_ = std::thread([this] { Run(); });
  }

  ~Store() override {
    stopping_ = true;
    parts_->news.Signal();
    thread_.join();
    // A look that was under way at the first call is followed by one more at the second.
    const Nanos deadline = MonotonicNow() + kStopPatience;
    for (int round = 0; round < 2; ++round) {
      parts_->jit.EndAll();
      parts_->tasks.Await("", deadline);
    }
    StartTidying();
    parts_->tasks.Await(kTidyTask, MonotonicNow() + kStopPatience);
    parts_->tasks.Stop();
  }

  void OnFile(const InspectedFile& file) override { parts_->binaries.OnFile(file); }

  void OnJit(const ProcessHandle& process, bool ended) override {
    parts_->jit.OnJit(process, ended);
    parts_->news.Signal();
  }

  void OnKernelSymbols() override {
    parts_->kernel.OnModuleLoaded();
    parts_->news.Signal();
  }

  void OnBlock(const std::shared_ptr<const SegmentHeader>& header,
               const std::shared_ptr<const Block>& block, bool last) override {
    const std::lock_guard lock(segment_mutex_);
    if (header != growing_.header) growing_ = {header};
    growing_.blocks.push_back(block);
    if (!last) return;
    complete_ = std::exchange(growing_, {});
    parts_->news.Signal();
  }

  void Reconfigure(const SymbolsConfig& config) override {
    parts_->shelf.SetBudget(config.disk);
    parts_->debuginfod.Configure(config);
    parts_->tasks.Submit(kDownloadLane, "prune", [&files = parts_->debuginfod] { files.Prune(); });
    parts_->news.Signal();
  }

  SymbolUsage usage() const override {
    SymbolUsage usage;
    usage.pending = parts_->tasks.pending_files();
    usage.extracted_total = parts_->tasks.extracted_total();
    usage.failed_total = parts_->tasks.failed_total();
    parts_->shelf.Describe(usage);
    parts_->kernel.Describe(usage);
    std::ranges::move(parts_->debuginfod.Warnings(), std::back_inserter(usage.warnings));
    return usage;
  }

  std::unique_ptr<Symbolizer> NewSymbolizer(const std::string& boot_id,
                                            const std::string& directory) override {
    return std::make_unique<Symbolizer>(
        boot_id, std::make_unique<StoredTables>(parts_, boot_id, directory, false));
  }

  std::unique_ptr<Symbolizer> NewSymbolizerWithoutLines() override {
    const std::string& boot_id = parts_->own_boot_id;
    return std::make_unique<Symbolizer>(
        boot_id, std::make_unique<TablesWithoutLines>(parts_, boot_id, "", false));
  }

  TablePtr HeldTable(const std::string& key) override {
    return parts_->shelf.Find(key).value_or(nullptr);
  }

  bool HasOnlyExports(const std::string& key) override {
    if (parts_->tasks.Pending(key)) return false;
    const TablePtr table = HeldTable(key);
    return table && table->header().source == SymbolSource::kDynamic;
  }

  Result<uint64_t> CopyForWindow(const Window& window, const Filter& filter,
                                 const std::string& directory) override {
    std::set<std::string> keys;
    PROFD_TRY(ForEachUsedBinary(window, filter,
                                [&](const StoredBinary& binary, const StoredProcess& process) {
                                  keys.insert(TableKeyOf(window.boot_id, binary, process));
                                }));
    keys.erase("");
    StoredTables tables(parts_, window.boot_id, "", true);
    Disk& disk = *parts_->disk;
    PROFD_TRY(disk.MakeDirectory(directory));
    uint64_t lost = 0;
    bool late = false;
    for (const std::string& key : keys) {
      PROFD_ASSIGN(const FoundTable found, tables.Find(key));
      late = late || found.late;
      const std::string path = TablePath(directory, key);
      if (found.table) PROFD_TRY(LinkOrCopyTable(disk, *found.table, path));
      if (found.lost && access(path.c_str(), F_OK) != 0) ++lost;
    }
    PROFD_TRY(disk.SyncDirectory(directory));
    if (late) return Error{Code::kUnavailable, "some symbols are still being read"};
    return lost;
  }

  Status CopyLines(const Window& window, const Filter& filter,
                   const std::string& directory) override {
    StoredTables source(parts_, window.boot_id, "", true);
    SourceLines lines;
    PROFD_TRY(lines.Load(window, filter.Measuring(Measure::kEverything), source));
    for (const auto& [key, table] : lines.tables()) {
      if (table.empty()) continue;
      PROFD_ASSIGN(const std::string bytes, EncodeTable(table.ToSymbols()));
      PROFD_TRY(parts_->disk->Replace(TablePath(directory, key), bytes));
    }
    return {};
  }

 private:
  void Run() {
    pthread_setname_np(pthread_self(), "profd-symbols");
    while (!stopping_) {
      parts_->news.Clear();
      const Nanos began = MonotonicNow();
      const Nanos pause = std::clamp(Tick() - began, kSecond, kMinute);
      pollfd news{parts_->news.fd(), POLLIN, 0};
      if (!stopping_) poll(&news, 1, static_cast<int>(pause / kMillisecond) + 1);
      // A host with many JIT processes has news all the time.
      std::this_thread::sleep_for(std::chrono::nanoseconds(began + kShortestTick - MonotonicNow()));
    }
  }

  // Returns when it is next needed, unless there is news before.
  Nanos Tick() {
    parts_->tasks.Tick();
    parts_->kernel.Tick();
    const bool follows_jit = parts_->jit.Tick();
    StartTouching();
    if (parts_->shelf.tidying_due() <= MonotonicNow()) StartTidying();
    if (follows_jit || !parts_->tasks.idle()) return 0;
    return std::min(parts_->kernel.next_due(), parts_->shelf.tidying_due());
  }

  void StartTouching() {
    if (parts_->tasks.Pending(kTouchTask)) return;
    std::unique_lock lock(segment_mutex_);
    const Segment segment = std::exchange(complete_, {});
    lock.unlock();
    if (!segment.header) return;
    parts_->tasks.Submit(kSegmentLane, kTouchTask,
                         [segment, &parts = *parts_] { KeepTablesOf(segment, parts); });
  }

  void StartTidying() {
    if (parts_->tasks.Pending(kTidyTask)) return;
    parts_->tasks.Submit(kDiskLane, kTidyTask, [&shelf = parts_->shelf] { shelf.Tidy(); });
  }

  std::shared_ptr<Parts> parts_;
  std::mutex segment_mutex_;
  Segment growing_;
  Segment complete_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

}  // namespace

Result<std::unique_ptr<SymbolStore>> SymbolStore::Open(const std::string& state_dir, Worker& worker,
                                                       const SymbolsConfig& config) {
  PROFD_ASSIGN(const std::string boot_id, ReadFile("/proc/sys/kernel/random/boot_id"));
  PROFD_ASSIGN(Wakeup stop, Wakeup::Create());
  PROFD_ASSIGN(Wakeup news, Wakeup::Create());
  auto parts = std::make_shared<Parts>(state_dir, config.disk, worker, std::string(Trim(boot_id)),
                                       std::move(stop), std::move(news));
  parts->debuginfod.Configure(config);
  parts->debuginfod.Prune();
  return std::make_unique<Store>(std::move(parts));
}

}  // namespace profd
