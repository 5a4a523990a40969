// Merges what /proc showed into the model. A scan is not atomic, and the records that came during
// it have been applied already, so wherever a record is as recent as the scan, the record wins.

#include <algorithm>

#include "daemon/record/process/model.h"

namespace profd {
namespace {

// /proc gives a start time in ticks, and takes it a little before the fork's record.
constexpr Nanos kBirthTolerance = 20 * kMillisecond;

bool SameFile(const FileName& file, const ScannedMapping& scanned) {
  // A file may have been renamed, and on overlayfs records and /proc may give different inodes.
  return (file.inode != 0 && file.inode == scanned.inode) || file.path == scanned.path;
}

bool PidReused(const Process& process, const ScannedProcess& scan) {
  return process.born != 0 && scan.born > process.born + kBirthTolerance;
}

// Whether the process forked or ran another program while records were being lost.
bool IsAnotherProgram(const Process& process, const ScannedProcess& scan) {
  if (PidReused(process, scan)) return true;
  if (process.known_since == 0 || process.space.size() == 0 || scan.mappings.empty()) return false;
  bool agrees = false;
  for (const ScannedMapping& scanned : scan.mappings) {
    const Mapping* known = process.space.Find(scanned.start);
    if (known == nullptr || known->binary->file->kind != BinaryKind::kFile ||
        known->binary->mapped_at >= scan.began) {
      continue;
    }
    const bool same = SameFile(*known->binary->file, scanned);
    if (!same && !process.remaps) return true;
    agrees |= same;
  }
  return !agrees;
}

}  // namespace

bool ProcessModel::Merge(const ScannedProcess& scan) {
  if (scan.threads.empty() && Find(scan.pid) == nullptr) return true;
  std::shared_ptr<Process> process = FindOrAdd(scan.pid, scan.began);
  if (scan.began < process->scanned) return true;
  if (process->origin != ProcessOrigin::kFound && process->key.started >= scan.began) {
    process->scan_requested = 0;
    return Trusts(*process) || process->live_threads == 0;  // The scan is of its predecessor.
  }

  const AddressSpace known = process->space;
  if (!scan.threads.empty() && !Trusts(*process) && IsAnotherProgram(*process, scan)) {
    process = Rebirth(process, scan);
  }
  if (!Trusts(*process) && !scan.mappings.empty()) {
    // The same interpreter with another script looks like the same program.
    process->script_in_doubt = !process->traits->script->text.empty();
    if (process->script_in_doubt || !process->traits->script->known) {
      process->description_due = 0;
      WantDescription(*process, scan.began, false);
    }
  }
  process->scanned = scan.began;
  process->scan_requested = 0;
  if (process->born == 0) process->born = scan.born;
  if (process->parent_pid == 0) process->parent_pid = scan.parent_pid;
  const bool all_named = MergeThreads(process, scan);
  if (scan.threads.empty()) return true;
  // There are none in a kernel thread, in mid-exec, or on the way out.
  if (!scan.mappings.empty()) MergeMappings(*process, known, scan);
  const bool alive = process->live_threads > 0;
  // What could not be checked must not come to be trusted.
  if (alive && scan.mappings.empty() && process->known_since != 0 && !Trusts(*process))
    process->space = {};
  if (alive || !scan.mappings.empty()) {
    process->known_since = std::max(process->known_since, scan.began);
  }
  return all_named || !alive;
}

std::shared_ptr<Process> ProcessModel::Rebirth(const std::shared_ptr<Process>& old,
                                               const ScannedProcess& scan) {
  std::vector<Entry> recent;
  for (const int32_t tid : old->tids) {
    if (const Entry& entry = threads_.at(tid); entry.changed >= scan.began) recent.push_back(entry);
  }
  Retire(scan.pid);
  auto process = NewProcess(scan.pid, ProcessOrigin::kFound, scan.began);
  const bool reused = PidReused(*old, scan);
  if (!reused) process->born = old->born;
  if (const Process* heir_of = reused ? Find(scan.parent_pid) : old.get()) {
    process->commands = heir_of->commands;
  }
  for (const Entry& before : recent) {
    Entry& entry = AddThread(process, before.thread->tid);
    entry.changed = before.changed;
    if (before.exited != kNever) MarkExited(entry, before.exited);
  }
  if (!reused) listener_.on_exec(*process);
  return process;
}

bool ProcessModel::MergeThreads(const std::shared_ptr<Process>& process,
                                const ScannedProcess& scan) {
  std::vector<int32_t> running;
  for (const ScannedThread& scanned : scan.threads) {
    Entry* entry = FindEntry(scan.pid, scanned.tid);
    if (entry == nullptr) {
      const auto taken = threads_.find(scanned.tid);
      if (taken != threads_.end() && taken->second.changed >= scan.began) continue;
      entry = &AddThread(process, scanned.tid);
    }
    const bool newer = entry->changed >= scan.began;
    if (!newer || !entry->named) Rename(*entry, scanned.name);
    if (scanned.exiting) continue;
    running.push_back(scanned.tid);
    if (!newer && entry->exited != kNever) Revive(*entry);
  }
  std::ranges::sort(running);
  bool all_named = true;
  for (const int32_t tid : process->tids) {
    Entry& entry = threads_.at(tid);
    if (entry.exited != kNever) continue;
    if (entry.changed < scan.began && !std::ranges::binary_search(running, tid)) {
      MarkExited(entry, scan.began);
    } else {
      all_named &= entry.named;
    }
  }
  if (process->tids.empty()) Retire(scan.pid);
  return all_named;
}

void ProcessModel::MergeMappings(Process& process, const AddressSpace& known,
                                 const ScannedProcess& scan) {
  const bool same_program = process.space.size() > 0;
  process.space = {};
  process.program_at = scan.program_at != 0 ? scan.program_at : scan.mappings.front().start;
  std::shared_ptr<Binary> previous;
  for (const ScannedMapping& scanned : scan.mappings) {
    Mapping mapping = MappingFor({.start = scanned.start,
                                  .length = scanned.end - scanned.start,
                                  .file_offset = scanned.file_offset,
                                  .major = scanned.major,
                                  .minor = scanned.minor,
                                  .inode = scanned.inode,
                                  .path = scanned.path},
                                 scan.began - 1);
    // Keep what has been found out about the file.
    const Mapping* before = same_program ? known.Find(scanned.start) : nullptr;
    const FileName& file = *mapping.binary->file;
    if (before != nullptr && before->binary->mapped_at < scan.began &&
        before->binary->file->inode == file.inode && before->binary->file->path == file.path) {
      mapping.binary = before->binary;
    } else if (previous && previous->file.get() == &file) {
      mapping.binary = previous;
    } else if (const Mapping* late = known.Find(scanned.start);
               late != nullptr && late->binary->mapped_at > blind_until_ &&
               late->binary->mapped_at < scan.began && SameFile(*late->binary->file, scanned)) {
      mapping.binary->mapped_at = late->binary->mapped_at;  // Earlier samples were not in it.
    }
    previous = mapping.binary;
    Map(process, std::move(mapping));
  }
  for (Mapping& mapping : known.ToVector()) {
    if (mapping.binary->mapped_at >= scan.began) Map(process, std::move(mapping));
  }
  process.scanned_mappings = process.space.size();
  NoteScanned(scan);
}

}  // namespace profd
