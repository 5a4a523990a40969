#include "daemon/record/process/model.h"

#include <algorithm>

#include "lib/base/text.h"

namespace profd {
namespace {

// Samples follow an exit while the kernel tears the task down, and each one renews the grace.
constexpr Nanos kExitGrace = 2 * kSecond;
constexpr size_t kMostTombstones = 4096;
constexpr size_t kMostAncestors = 4;
constexpr size_t kBytesPerMapping = 256;
constexpr size_t kGrowthAllowed = size_t{256} << 10;
constexpr size_t kMostGrowth = size_t{32} << 20;
// For what all processes together have beyond kGrowthAllowed each.
constexpr size_t kMostExcess = size_t{256} << 20;
constexpr Nanos kPausePerMapping = 100 * kMicrosecond;
// How long a request for a scan is taken to be under way.
constexpr Nanos kScanPatience = 10 * kSecond;
// A scan may come while a program is still copying its text.
constexpr Nanos kLongestCopy = kSecond;

// A copy is made in steps, so there is a second record when it is made read-only.
bool MayBeMovedText(const Mapping& mapping, const Mapping& old, const Process& process) {
  if (mapping.binary->file->kind != BinaryKind::kAnonymous ||
      !IsWholeHugePages(mapping.start, mapping.end)) {
    return false;
  }
  return old.binary->file->kind == BinaryKind::kFile ||
         (process.text_at == mapping.start && old.end == mapping.end);
}

}  // namespace

ProcessModel::ProcessModel(Listener listener) : listener_(std::move(listener)) {
  const auto idle = std::make_shared<Process>(Process{.name = "swapper", .known_since = kNever});
  idle_ = std::make_shared<Thread>(Thread{++serials_, 0, idle->name, idle});
}

void ProcessModel::Apply(Nanos time, const MmapRecord& record) {
  Entry& entry = EntryFor(record.pid, record.tid, time);
  Process& process = *entry.thread->process;
  // A setuid exec reports an exit, and then goes on to map the new program.
  if (entry.exited != kNever) {
    Revive(entry);
    ForgetUser(process, time);
  }
  Mapping mapping = MappingFor(record, time);
  const Mapping* old = process.space.Find(mapping.start);
  if (process.program_at == 0 && process.origin == ProcessOrigin::kExec && Trusts(process) &&
      mapping.binary->file->kind == BinaryKind::kFile) {
    process.program_at = mapping.start;  // An exec maps the program before its loader.
  }
  if (old != nullptr && MayBeMovedText(mapping, *old, process)) {
    process.text_replaced = time;
    process.text_at = mapping.start;
  } else if (old != nullptr) {
    // A JIT that flips its pages between writable and executable reports them each time.
    const FileName& file = *mapping.binary->file;
    if (file.kind == BinaryKind::kAnonymous && old->binary->file->kind == file.kind &&
        old->end >= mapping.end && process.scan_requested == 0 && Trusts(process)) {
      return;
    }
    process.remaps |= old->binary->file->inode != file.inode;
  }
  const bool replaces = old != nullptr && old->start == mapping.start && old->end == mapping.end &&
                        old->binary->file->path.size() >= mapping.binary->file->path.size();
  Map(process, std::move(mapping));
  if (!replaces) NoteGrowth(process, record.path, time);
}

// Unmapping leaves no record, so only a scan can tell which of a process's mappings are stale.
void ProcessModel::NoteGrowth(Process& process, std::string_view path, Nanos time) {
  Growth& growth = growth_[process.key.pid];
  growth.bytes += kBytesPerMapping + path.size();
  growth.version = ++serials_;
  unweighed_bytes_ += kBytesPerMapping + path.size();
  if (growth.bytes > kMostGrowth) {
    process.space = {};
    process.known_since = 0;
    growth.bytes = growth.scanned_bytes = 0;
  }
  const size_t allowed = kGrowthAllowed + process.scanned_mappings * kBytesPerMapping;
  if ((growth.bytes <= allowed && path != kPathTooLong) || std::exchange(growth.rescan_due, true))
    return;
  // A process must not be able to keep the scanner busy with itself.
  const Nanos pause = kSecond + static_cast<Nanos>(process.scanned_mappings) * kPausePerMapping;
  rescans_.emplace(std::max(time, process.scanned + pause), process.key.pid);
}

void ProcessModel::NoteScanned(const ScannedProcess& scan) {
  Growth& growth = growth_[scan.pid];
  growth.bytes = growth.scanned_bytes = 0;
  growth.version = ++serials_;
  for (const ScannedMapping& mapping : scan.mappings) {
    growth.scanned_bytes += kBytesPerMapping + mapping.path.size();
  }
  unweighed_bytes_ += growth.scanned_bytes;
}

// A mapping that is stale or has a long path costs its process far less than it costs the model.
void ProcessModel::ForgetHeaviestMappings() {
  unweighed_bytes_ = 0;
  std::map<std::pair<size_t, uint64_t>, std::vector<int32_t>> heavy;  // By excess and version.
  size_t total = 0;
  for (const auto& [pid, growth] : growth_) {
    const size_t bytes = growth.bytes + growth.scanned_bytes;
    if (bytes <= kGrowthAllowed) continue;
    std::vector<int32_t>& sharers = heavy[{bytes - kGrowthAllowed, growth.version}];
    if (sharers.empty()) total += bytes - kGrowthAllowed;
    sharers.push_back(pid);
  }
  for (auto heaviest = heavy.rbegin(); total > kMostExcess; ++heaviest) {
    total -= heaviest->first.first;
    for (const int32_t pid : heaviest->second) {
      growth_.erase(pid);
      if (Process* process = Find(pid)) process->space = {};
    }
  }
}

void ProcessModel::Apply(Nanos time, const CommRecord& record) {
  if (record.exec) {
    // The other threads are gone, and one that was not the leader never reports its exit.
    const std::shared_ptr<Process> old = FindOrAdd(record.pid, time);
    Retire(record.pid);
    const auto process = NewProcess(record.pid, ProcessOrigin::kExec, time);
    process->parent_pid = old->parent_pid;
    process->born = old->born;
    process->commands = old->commands;
    process->cgroup = old->cgroup;
    process->known_since = time;
    process->exec_name = record.name;
    InheritAtExec(*process, *old, time);
    AddThread(process, record.tid);
    listener_.on_exec(*process);
  }
  Entry& entry = EntryFor(record.pid, record.tid, time);
  Rename(entry, record.name, time);
  entry.changed = time;
}

void ProcessModel::Apply(Nanos time, const ForkRecord& record) {
  const Entry creator = EntryFor(record.parent_pid, record.parent_tid, time);
  const Process& parent = *creator.thread->process;
  std::shared_ptr<Process> process;
  if (record.pid == record.tid) {
    Retire(record.pid);
    process = NewProcess(record.pid, ProcessOrigin::kFork, time);
    process->parent_pid = record.parent_pid;
    process->commands = parent.commands;
    process->cgroup = parent.cgroup;
    process->space = parent.space;
    process->known_since = parent.known_since;
    process->scanned_mappings = parent.scanned_mappings;
    process->remaps = parent.remaps;
    process->program_at = parent.program_at;
    process->text_deferred = parent.text_deferred;
    InheritAtFork(*process, parent, time);
    if (AwaitsText(parent)) {
      process->text_replaced = parent.text_replaced;
      process->text_at = parent.text_at;
    }
    // It keeps its parent's stale mappings alive.
    if (const auto grown = growth_.find(record.parent_pid); grown != growth_.end()) {
      const Growth inherited{grown->second.bytes, grown->second.scanned_bytes,
                             grown->second.version};
      growth_[record.pid] = inherited;
      unweighed_bytes_ += inherited.bytes + inherited.scanned_bytes;
      if (inherited.bytes > kGrowthAllowed) NoteGrowth(*process, "", time);
    }
  } else {
    process = FindOrAdd(record.pid, time);
  }
  Entry& entry = AddThread(process, record.tid);
  if (creator.named) Rename(entry, creator.thread->name);
  entry.changed = time;
  // It may have come too late for the scan that is under way.
  if (!creator.named || !Trusts(*process)) WantScan(*process, time);
}

void ProcessModel::Apply(Nanos time, const ExitRecord& record) {
  // Even for an unknown thread, so that a scan that saw it alive cannot undo the exit.
  Entry& entry = EntryFor(record.pid, record.tid, time);
  entry.changed = time;
  MarkExited(entry, time);
}

void ProcessModel::Expire(Nanos now) {
  undescribed_.clear();
  if (unweighed_bytes_ > kMostExcess / 16) ForgetHeaviestMappings();
  for (; !rescans_.empty() && rescans_.begin()->first <= now; rescans_.erase(rescans_.begin())) {
    const auto grown = growth_.find(rescans_.begin()->second);
    if (grown != growth_.end() && std::exchange(grown->second.rescan_due, false)) {
      WantScan(*Find(grown->first), now);
    }
  }
  while (!tombstones_.empty()) {
    const Tombstone tombstone = tombstones_.front();
    const bool crowded = tombstones_.size() > kMostTombstones;
    if (tombstone.due > now && !crowded) return;
    tombstones_.pop_front();
    const auto found = threads_.find(tombstone.tid);
    if (found == threads_.end() || found->second.exited != tombstone.exited) continue;
    if (std::exchange(found->second.sampled, 0) > tombstone.exited) {
      tombstones_.push_back({tombstone.tid, tombstone.exited, now + kExitGrace});
    } else {
      RemoveThread(tombstone.tid);
    }
  }
}

const std::shared_ptr<const Thread>* ProcessModel::ThreadFor(int32_t pid, int32_t tid,
                                                             Nanos sample_time) {
  if (pid == 0) return &idle_;
  Entry* entry = FindEntry(pid, tid);
  if (entry == nullptr || !entry->named) return nullptr;
  entry->sampled = sample_time;
  return &entry->thread;
}

bool ProcessModel::AwaitsText(const Process& process) {
  if (process.text_replaced > process.scanned) return true;
  if (process.text_at == 0 || process.scanned > process.text_replaced + kLongestCopy) return false;
  const Mapping* text = process.space.Find(process.text_at);
  return text != nullptr && text->binary->file->kind == BinaryKind::kAnonymous;
}

Process* ProcessModel::Find(int32_t pid) const {
  const auto found = processes_.find(pid);
  return found == processes_.end() ? nullptr : found->second.get();
}

const std::shared_ptr<const Thread>& ProcessModel::Discover(int32_t pid, int32_t tid, Nanos time) {
  const Entry& entry = EntryFor(pid, tid, time);
  WantScan(*entry.thread->process, time);
  return entry.thread;
}

std::shared_ptr<const Thread> ProcessModel::Nameless(int32_t pid, int32_t tid) {
  // Its serial follows from its numbers, so that a segment needs one entry for all its samples.
  constexpr uint64_t kMask = (uint64_t{1} << 30) - 1;
  const uint64_t serial = uint64_t{1} << 62 | (pid & kMask) << 30 | (tid & kMask);
  return std::make_shared<Thread>(Thread{
      serial, tid, "", std::make_shared<Process>(Process{.key = {pid, 0}, .known_since = kNever})});
}

std::shared_ptr<const Thread> ProcessModel::Reaped(int32_t pid, int32_t tid) {
  const auto found = processes_.find(pid);
  if (found == processes_.end() || !Trusts(*found->second)) return Nameless(pid, tid);
  return Unnamed(tid, found->second);
}

std::shared_ptr<const Thread> ProcessModel::Unnamed(int32_t tid, std::shared_ptr<Process> process) {
  return std::make_shared<Thread>(Thread{++serials_, tid, "", std::move(process)});
}

ProcessHandle ProcessModel::HandleFor(const Process& process, int32_t tid) const {
  ProcessHandle handle{process.key, tid};
  const auto alive = [this](int32_t id) {
    const auto found = threads_.find(id);
    return found != threads_.end() && found->second.exited == kNever;
  };
  if (!alive(tid)) {
    const auto other = std::ranges::find_if(process.tids, alive);
    if (other != process.tids.end()) handle.tid = *other;
  }
  for (const Process* next = &process;
       next != nullptr && next->parent_pid > 0 && handle.ancestors.size() < kMostAncestors;
       next = Find(next->parent_pid)) {
    handle.ancestors.push_back(next->parent_pid);
  }
  if (const std::optional<Mapping>& dump = process.jit_dump) {
    handle.jit_dump =
        std::make_shared<FileRange>(FileRange{dump->binary->file, dump->start, dump->end});
  }
  return handle;
}

std::vector<int32_t> ProcessModel::Untrusted() const {
  std::vector<int32_t> pids;
  for (const auto& [pid, process] : processes_) {
    if (!Trusts(*process) && process->live_threads > 0) pids.push_back(pid);
  }
  return pids;
}

void ProcessModel::WantScan(Process& process, Nanos time) {
  if (process.scan_requested > process.scanned && time - process.scan_requested < kScanPatience) {
    return;
  }
  process.scan_requested = std::max(time, process.scanned + 1);
  wanted_.push_back(process.key.pid);
}

std::shared_ptr<Process> ProcessModel::NewProcess(int32_t pid, ProcessOrigin origin, Nanos time) {
  auto process = std::make_shared<Process>();
  process->key = {pid, time};
  process->origin = origin;
  process->born = origin == ProcessOrigin::kFork ? time : 0;
  process->traits =
      std::make_shared<Traits>(Traits{.since = time, .script = std::make_shared<LateName>()});
  process->review_due = 0;
  return processes_[pid] = std::move(process);
}

std::shared_ptr<Process> ProcessModel::FindOrAdd(int32_t pid, Nanos time) {
  const auto found = processes_.find(pid);
  return found != processes_.end() ? found->second : NewProcess(pid, ProcessOrigin::kFound, time);
}

void ProcessModel::Retire(int32_t pid) {
  const auto found = processes_.find(pid);
  if (found == processes_.end()) return;
  const std::shared_ptr<Process> process = std::move(found->second);
  processes_.erase(found);
  growth_.erase(pid);
  for (const int32_t tid : std::exchange(process->tids, {})) threads_.erase(tid);
  if (process->ended == kNever) listener_.on_replaced(*process);
}

ProcessModel::Entry* ProcessModel::FindEntry(int32_t pid, int32_t tid) {
  const auto found = threads_.find(tid);
  const bool known = found != threads_.end() && found->second.thread->process->key.pid == pid;
  return known ? &found->second : nullptr;
}

ProcessModel::Entry& ProcessModel::EntryFor(int32_t pid, int32_t tid, Nanos time) {
  Entry* entry = FindEntry(pid, tid);
  return entry != nullptr ? *entry : AddThread(FindOrAdd(pid, time), tid);
}

ProcessModel::Entry& ProcessModel::AddThread(const std::shared_ptr<Process>& process, int32_t tid) {
  size_t slot = process->tids.size();
  const auto former = threads_.find(tid);
  if (former != threads_.end() && former->second.thread->process == process) {
    // Not removed, since the process would go with its last thread.
    slot = former->second.slot;
    process->live_threads -= former->second.exited == kNever;
  } else {
    RemoveThread(tid);
    process->tids.push_back(tid);
  }
  Entry& entry = threads_[tid] = {.slot = slot};
  entry.thread = std::make_shared<Thread>(Thread{++serials_, tid, "", process});
  Revive(entry);
  return entry;
}

void ProcessModel::RemoveThread(int32_t tid) {
  const auto found = threads_.find(tid);
  if (found == threads_.end()) return;
  const std::shared_ptr<Process> process = found->second.thread->process;
  process->live_threads -= found->second.exited == kNever;
  const size_t slot = found->second.slot;
  const int32_t last = process->tids[slot] = process->tids.back();
  threads_.at(last).slot = slot;
  process->tids.pop_back();
  threads_.erase(found);
  if (process->tids.empty()) Retire(process->key.pid);
}

void ProcessModel::Rename(Entry& entry, std::string_view name, Nanos recorded) {
  const Thread& old = *entry.thread;
  entry.named = true;
  if (old.tid == old.process->key.pid) old.process->name = name;
  if (old.name == name) return;
  entry.thread = std::make_shared<Thread>(
      Thread{++serials_, old.tid, std::string(name), old.process, recorded});
}

void ProcessModel::MarkExited(Entry& entry, Nanos time) {
  Process& process = *entry.thread->process;
  process.live_threads -= entry.exited == kNever;
  entry.exited = time;
  tombstones_.push_back({entry.thread->tid, time, time + kExitGrace});
  if (process.live_threads > 0) return;
  process.ended = time;
  listener_.on_end(process);
}

void ProcessModel::Revive(Entry& entry) {
  Process& process = *entry.thread->process;
  entry.exited = kNever;
  ++process.live_threads;
  if (std::exchange(process.ended, kNever) != kNever) listener_.on_end(process);
}

void ProcessModel::Map(Process& process, Mapping mapping) {
  if (IsJitDump(mapping.binary->file->path)) process.jit_dump = mapping;
  process.space.Map(std::move(mapping));
}

Mapping ProcessModel::MappingFor(const MmapRecord& record, Nanos time) {
  Mapping mapping{record.start, record.start + record.length, record.file_offset,
                  std::make_shared<Binary>(Binary{file_names_.Intern(record), time})};
  const BinaryKind kind = mapping.binary->file->kind;
  if (kind == BinaryKind::kVdso) mapping.file_offset = 0;
  if (kind == BinaryKind::kAnonymous) {
    mapping.file_offset = mapping.start;
    mapping.binary->state = Binary::State::kSettled;
  }
  return mapping;
}

}  // namespace profd
