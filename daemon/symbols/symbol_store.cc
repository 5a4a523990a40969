#include "symbols/symbol_store.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <set>
#include <thread>

#include "base/file.h"
#include "base/host_path.h"
#include "base/text.h"
#include "buffer/segment_reader.h"
#include "symbols/binary_collector.h"
#include "symbols/jit_collector.h"
#include "symbols/kernel_collector.h"
#include "symbols/table_key.h"
#include "symbols/used_code.h"

namespace profd {
namespace {

constexpr Nanos kExportPatience = 15 * kSecond;  // For all of an export's tables together.
constexpr Nanos kStopPatience = 5 * kSecond;
constexpr Nanos kShortestTick = 10 * kMillisecond;
constexpr const char* kTidyTask = "tidy";
constexpr const char* kTouchTask = "touch";

// What tasks use, and so keep alive.
struct Parts {
  Parts(const std::string& directory, uint64_t budget, Worker& worker, const std::string& boot_id,
        Wakeup stop, Wakeup news_in)
      : own_boot_id(boot_id),
        news(std::move(news_in)),
        shelf(directory, budget, disk),
        tasks(worker, std::move(stop)),
        binaries(shelf, tasks),
        jit(shelf, tasks, boot_id),
        kernel(shelf, tasks, boot_id, {.proc = HostPath("/proc")}) {}

  const std::string own_boot_id;
  Wakeup news;
  std::shared_ptr<Disk> disk = std::make_shared<Disk>();
  TableShelf shelf;
  SymbolTasks tasks;
  BinaryCollector binaries;
  JitCollector jit;
  KernelCollector kernel;
};

// Gives tables that are no older than itself, as far as a bounded wait allows.
class FreshTables {
 public:
  explicit FreshTables(std::shared_ptr<Parts> parts) : parts_(std::move(parts)) {}

  TablePtr operator()(const std::string& key) {
    const Nanos began = MonotonicNow();
    parts_->jit.Refresh(key, created_, began + patience_);
    parts_->kernel.Await(key, began + patience_);
    parts_->tasks.Await(key, began + patience_);
    patience_ -= MonotonicNow() - began;
    return parts_->shelf.Find(key);
  }

 private:
  std::shared_ptr<Parts> parts_;
  Nanos created_ = MonotonicNow();
  Nanos patience_ = kExportPatience;
};

// Marks the tables that the segment needs as used, and gets back those that are missing.
void KeepTablesOf(const Segment& segment, Parts& parts) {
  TableShelf& shelf = parts.shelf;
  const Result<Dictionary> entries = SegmentReader::ReadEntries(segment);
  if (!entries.ok()) return;
  Symbolizer keys(segment.header->host.boot_id, nullptr);
  const Dictionary& dictionary = *entries;
  for (const StoredBinary& binary : dictionary.binaries) {
    if (!NameDependsOnProcess(binary)) shelf.Touch(keys.KeyOf(binary, {}));
  }
  for (const StoredProcess& process : dictionary.processes) {
    for (const Placement& placement : process.placements) {
      const StoredBinary& binary = dictionary.binaries[dictionary.modules[placement.module]];
      if (NameDependsOnProcess(binary)) shelf.Touch(keys.KeyOf(binary, process));
      if (process.ended == kNever) parts.binaries.Revisit(binary, process.key, placement);
    }
  }
}

bool IsSameFile(int fd, const std::string& path) {
  struct stat open{};
  struct stat named{};
  return fstat(fd, &open) == 0 && stat(path.c_str(), &named) == 0 && open.st_dev == named.st_dev &&
         open.st_ino == named.st_ino;
}

// Atomically, since a pending capture's tables are replaced as they grow.
Status LinkOrCopy(Disk& disk, const SymbolTable& table, const std::string& path) {
  if (IsSameFile(table.fd(), path)) return {};
  const std::string partial = path + ".new";
  PROFD_TRY(disk.Remove(partial));
  // By descriptor, so that it is this table even if the shelf has a newer one by now.
  const std::string source = fmt::format("/proc/self/fd/{}", table.fd());
  Status status;
  if (linkat(AT_FDCWD, source.c_str(), AT_FDCWD, partial.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    status = WriteTableFile(disk, table, partial);
  }
  if (status.ok()) status = disk.Rename(partial, path);
  if (!status.ok()) (void)disk.Remove(partial);
  return status;
}

class Store final : public SymbolStore {
 public:
  explicit Store(std::shared_ptr<Parts> parts) : parts_(std::move(parts)) {
    parts_->tasks.Start(parts_, [&news = parts_->news] { news.Signal(); });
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
    parts_->news.Signal();
  }

  SymbolUsage usage() const override {
    SymbolUsage usage;
    usage.pending = parts_->tasks.pending_files();
    usage.extracted_total = parts_->tasks.extracted_total();
    usage.failed_total = parts_->tasks.failed_total();
    parts_->shelf.Describe(usage);
    parts_->kernel.Describe(usage);
    return usage;
  }

  std::unique_ptr<Symbolizer> NewSymbolizer(const std::string& boot_id,
                                            const std::string& directory) override {
    const auto load = [directory, fresh = FreshTables(parts_)](const std::string& key) mutable {
      TablePtr own;
      if (!directory.empty()) own = OpenTableFile(TablePath(directory, key)).value_or(nullptr);
      return own ? own : fresh(key);
    };
    const auto being_read = [parts = parts_, live = directory.empty(),
                             this_boot = boot_id == parts_->own_boot_id](const std::string& key) {
      if (IsKernelKey(key))
        return live && this_boot && parts->kernel.reading() && !parts->shelf.Has(key);
      return live && parts->tasks.Pending(key);
    };
    return std::make_unique<Symbolizer>(boot_id, load, being_read);
  }

  bool HasOnlyExports(const std::string& build_id) override {
    const std::string key = BinaryKey(build_id);
    const TablePtr table = parts_->tasks.Pending(key) ? nullptr : parts_->shelf.Find(key);
    return table && table->header().source == SymbolSource::kDynamic;
  }

  Result<uint64_t> CopyForWindow(const Window& window, const Filter& filter,
                                 const std::string& directory) override {
    const std::unique_ptr<Symbolizer> symbolizer = NewSymbolizer(window.boot_id, "");
    std::set<std::string> keys;
    PROFD_TRY(ForEachUsedBinary(window, filter,
                                [&](const StoredBinary& binary, const StoredProcess& process) {
                                  keys.insert(symbolizer->KeyOf(binary, process));
                                }));
    Disk& disk = *parts_->disk;
    PROFD_TRY(disk.MakeDirectory(directory));
    uint64_t bytes = 0;
    for (const std::string& key : keys) {
      const TablePtr table = symbolizer->Table(key);
      if (!table) continue;
      PROFD_TRY(LinkOrCopy(disk, *table, TablePath(directory, key)));
      bytes += DiskFootprint(table->bytes());
    }
    PROFD_TRY(disk.SyncDirectory(directory));
    if (std::string late = symbolizer->Warning(); !late.empty()) {
      return Error{Code::kUnavailable, std::move(late)};
    }
    return bytes;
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
  return std::make_unique<Store>(std::make_shared<Parts>(state_dir + "/symbols", config.disk,
                                                         worker, std::string(Trim(boot_id)),
                                                         std::move(stop), std::move(news)));
}

}  // namespace profd
