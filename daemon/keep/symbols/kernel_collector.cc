#include "daemon/keep/symbols/kernel_collector.h"

#include <fcntl.h>

#include <map>

#include "daemon/record/process/kernel_maps.h"
#include "lib/base/file.h"
#include "lib/symbols/table_key.h"
#include "worker/names/job_protocol.h"
#include "worker/names/kallsyms.h"

namespace profd {
namespace {

constexpr Nanos kKernelRetryInterval = 10 * kSecond;
constexpr Nanos kCheckInterval = kMinute;

// The kernel shows zeros to a reader that may not know its addresses.
Status CheckAddressesShown(const std::string& path) {
  PROFD_ASSIGN(const UniqueFd kallsyms, OpenFile(path, O_RDONLY));
  bool shown = false;
  PROFD_TRY(ReadKallsyms(kallsyms.get(), [&](const KallsymsLine& line) {
    shown = line.is_code() && line.address != 0;
    return !line.is_code();
  }));
  if (!shown) return Error{Code::kPermissionDenied, "kallsyms hides the addresses"};
  return {};
}

}  // namespace

KernelCollector::KernelCollector(TableShelf& shelf, SymbolTasks& tasks, std::string boot_id,
                                 SystemRoots roots)
    : shelf_(shelf),
      tasks_(tasks),
      boot_id_(std::move(boot_id)),
      roots_(std::move(roots)),
      key_(KernelKey(boot_id_)) {}

void KernelCollector::Tick() {
  const std::lock_guard lock(starting_);
  if (tasks_.Pending(key_) || (!wanted_.exchange(false) && MonotonicNow() < retry_at_)) return;
  retry_at_ = MonotonicNow() + kKernelRetryInterval;
  tasks_.Submit(kKernelLane, key_, [this] {
    const Status status = Read();
    const bool was_hidden = hidden_.exchange(!status.ok() && !shelf_.Has(key_));
    if (status.ok()) {
      retry_at_ = MonotonicNow() + kCheckInterval;  // A table may be damaged, or evicted.
    } else if (!was_hidden && hidden_) {
      tasks_.NoteFailure("the kernel", status.error());
    }
  });
}

void KernelCollector::Await(const std::string& key, Nanos deadline) {
  if (!IsKernelKey(key) || shelf_.Has(key)) return;
  tasks_.Await(key_, deadline);
  if (shelf_.Has(key)) return;
  wanted_ = true;
  Tick();
  tasks_.Await(key_, deadline);
}

void KernelCollector::Describe(SymbolUsage& usage) const {
  if (!hidden_) return;
  usage.warnings.emplace_back(
      "kernel frames have no names, because /proc/kallsyms is unreadable or hides its addresses; "
      "set the sysctl kernel.kptr_restrict to 1 or 0, and give profd CAP_SYSLOG");
}

Status KernelCollector::Read() {
  PROFD_TRY(CheckAddressesShown(roots_.proc + "/kallsyms"));
  PROFD_TRY(ReadKernel());
  return ReadNewModules();
}

Status KernelCollector::ReadKernel() {
  PROFD_ASSIGN(const TablePtr held, shelf_.Find(key_));
  if (held) return {};
  // What kallsyms shows depends on who opened it, not on who reads it.
  PROFD_ASSIGN(const UniqueFd kallsyms, OpenFile(roots_.proc + "/kallsyms", O_RDONLY));
  const int files[] = {kallsyms.get()};
  PROFD_ASSIGN(const Extracted extracted, tasks_.Extract(kKallsymsJob, files));
  if (extracted.table) shelf_.Put(key_, extracted.table);
  return {};
}

// Modules are small and their symbols come from the kernel, so they need no worker.
Status KernelCollector::ReadNewModules() {
  const auto key_of = [&](const KernelModule& module) {
    return ModuleKey(boot_id_, module.range.name, module.range.start, module.build_id);
  };
  std::map<std::string, KernelModule> modules;
  for (const KernelModule& module : ReadModules(roots_, {})) {
    if (!shelf_.Has(key_of(module))) modules["[" + module.range.name + "]"] = module;
  }
  if (modules.empty()) return {};

  std::string current;
  KernelSymbols symbols;
  const auto finish = [&]() -> Status {
    const auto found = modules.find(current);
    if (found == modules.end()) return {};
    const KernelRange& range = found->second.range;
    PROFD_ASSIGN(const std::string bytes,
                 EncodeTable(std::exchange(symbols, {}).Finish(range.start, range.end)));
    PROFD_ASSIGN(const TablePtr table, TableFromBytes(bytes));
    shelf_.Put(key_of(found->second), table);
    return {};
  };
  Status status;
  PROFD_ASSIGN(const UniqueFd kallsyms, OpenFile(roots_.proc + "/kallsyms", O_RDONLY));
  PROFD_TRY(ReadKallsyms(kallsyms.get(), [&](const KallsymsLine& line) {
    if (line.module != current) {
      status = finish();
      current = line.module;
    }
    if (modules.contains(current)) symbols.Add(line);
    return status.ok();
  }));
  return status.ok() ? finish() : status;
}

}  // namespace profd
