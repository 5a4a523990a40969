#include "symbols/kernel_collector.h"

#include <fcntl.h>

#include <map>

#include "base/file.h"
#include "base/text.h"
#include "symbols/job_protocol.h"
#include "symbols/kallsyms.h"
#include "symbols/table_key.h"

namespace profd {
namespace {

constexpr Nanos kRetryInterval = 10 * kSecond;
constexpr Nanos kCheckInterval = kMinute;

struct Module {
  uint64_t start = 0;
  uint64_t size = 0;
};

// By "[name]", from lines such as "ext4 983040 1 - Live 0xffffffffc0400000 (E)".
std::map<std::string, Module> ParseModules(std::string_view text) {
  std::map<std::string, Module> modules;
  for (std::string_view line : Split(text, '\n')) {
    const std::string name(TakeWord(line));
    const uint64_t size = ParseInteger<uint64_t>(TakeWord(line)).value_or(0);
    const size_t at = line.find(" 0x");
    if (at == std::string_view::npos) continue;
    line.remove_prefix(at + 3);
    const uint64_t start = ParseInteger<uint64_t>(TakeWord(line), 16).value_or(0);
    if (start != 0) modules["[" + name + "]"] = {start, size};
  }
  return modules;
}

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
                                 std::string proc)
    : shelf_(shelf),
      tasks_(tasks),
      boot_id_(std::move(boot_id)),
      proc_(std::move(proc)),
      key_(KernelKey(boot_id_)) {}

void KernelCollector::Tick() {
  const std::lock_guard lock(starting_);
  if (tasks_.Pending(key_) || (!wanted_.exchange(false) && MonotonicNow() < retry_at_)) return;
  retry_at_ = MonotonicNow() + kRetryInterval;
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
  if (hidden_) wanted_ = true;
  tasks_.Await(key_, deadline);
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
  PROFD_TRY(CheckAddressesShown(proc_ + "/kallsyms"));
  PROFD_TRY(ReadKernel());
  return ReadModules();
}

Status KernelCollector::ReadKernel() {
  if (shelf_.Find(key_)) return {};
  // What kallsyms shows depends on who opened it, not on who reads it.
  PROFD_ASSIGN(const UniqueFd kallsyms, OpenFile(proc_ + "/kallsyms", O_RDONLY));
  const int files[] = {kallsyms.get()};
  PROFD_ASSIGN(const Extracted extracted, tasks_.Extract(kKallsymsJob, files));
  if (extracted.table) shelf_.Put(key_, extracted.table);
  return {};
}

// Modules are small and their symbols come from the kernel, so they need no worker.
Status KernelCollector::ReadModules() {
  std::map<std::string, Module> modules = ParseModules(ReadFile(proc_ + "/modules").value_or(""));
  const auto key_of = [&](const auto& entry) {
    return ModuleKey(boot_id_, entry.first, entry.second.start);
  };
  std::erase_if(modules, [&](const auto& entry) { return shelf_.Has(key_of(entry)); });
  if (modules.empty()) return {};

  std::string current;
  KernelSymbols symbols;
  const auto finish = [&]() -> Status {
    const auto found = modules.find(current);
    if (found == modules.end()) return {};
    const auto [start, size] = found->second;
    PROFD_ASSIGN(const std::string bytes,
                 EncodeTable(std::exchange(symbols, {}).Finish(start, start + size)));
    PROFD_ASSIGN(const TablePtr table, TableFromBytes(bytes));
    shelf_.Put(key_of(*found), table);
    return {};
  };
  Status status;
  PROFD_ASSIGN(const UniqueFd kallsyms, OpenFile(proc_ + "/kallsyms", O_RDONLY));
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
