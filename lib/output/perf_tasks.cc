#include "lib/output/perf_tasks.h"

namespace profd {
namespace {

// Past these, everything is forgotten, and described again when it is next sampled.
constexpr size_t kMostThreads = 32768;
constexpr size_t kMostMappings = 1'000'000;
constexpr int32_t kLargestTid = 1 << 22;

}  // namespace

bool ReaderRanges::Has(uint64_t start, uint64_t end, uint64_t offset, uint32_t content) const {
  const auto found = ranges_.find(start);
  return found != ranges_.end() && found->second.end == end && found->second.offset == offset &&
         found->second.content == content;
}

std::vector<uint64_t> ReaderRanges::Put(uint64_t start, uint64_t end, uint64_t offset,
                                        uint32_t content) {
  std::vector<uint64_t> overlapped = Erase(start, end);
  ranges_[start] = {end, offset, content};
  return overlapped;
}

std::vector<uint64_t> ReaderRanges::Erase(uint64_t start, uint64_t end) {
  std::vector<uint64_t> overlapped;
  auto next = ranges_.lower_bound(start);
  if (next != ranges_.begin() && std::prev(next)->second.end > start) --next;
  for (; next != ranges_.end() && next->first < end; next = ranges_.erase(next)) {
    overlapped.push_back(next->first);
  }
  return overlapped;
}

void ReaderTasks::TidSet::Add(int32_t tid) {
  if (tid < 0 || tid > kLargestTid) return;
  if (static_cast<size_t>(tid) >= bits_.size()) bits_.resize(2 * size_t(tid) + 1);
  bits_[tid] = true;
}

void ReaderTasks::Fork(const StoredProcess& process) {
  const int32_t pid = process.key.pid;
  const auto known = processes_.find(pid);
  if (known != processes_.end() && known->second.born == process.born) return;
  out_.Fork({pid, pid}, process.parent_pid);
  named_as_parent_.Add(process.parent_pid);
  described_.Add(pid);
  // If the parent's number now belongs to a thread of another process, perf drops that thread.
  const auto namesake = threads_.find(process.parent_pid);
  if (namesake != threads_.end() && namesake->second.pid != process.parent_pid)
    threads_.erase(namesake);
  // Until its exec, if the stored program is not the one that was forked.
  const Process& child =
      Reset(process, process.origin == ProcessOrigin::kExec ? process.born : process.key.started);
  threads_[pid] = {pid, child.serial, std::string(1, '\0')};  // No thread has this name.
}

void ReaderTasks::Exec(const StoredProcess& process) {
  const auto known = processes_.find(process.key.pid);
  if (known != processes_.end() && known->second.key >= process.key) return;
  Start(process, process.key.started);
}

void ReaderTasks::Exit(const StoredProcess& process) {
  const auto known = processes_.find(process.key.pid);
  if (known == processes_.end() || known->second.key != process.key) return;
  out_.Exit(process.key.pid, process.parent_pid);
  processes_.erase(known);
  threads_.erase(process.key.pid);
  ++version_;
}

ReaderTasks::Process& ReaderTasks::Introduce(const StoredThread& thread,
                                             const StoredProcess& process, Nanos time) {
  const int32_t pid = process.key.pid;
  // Readers know the idle task, and a reaped one has no number to describe.
  if (pid <= 0) return processes_[pid];
  if (IsFull()) {
    mappings_at_most_ = 0;
    threads_.clear();
    processes_.clear();
    ++version_;
  }
  const auto found = processes_.find(pid);
  const bool current = found != processes_.end() && found->second.key == process.key;
  Process& state = current ? found->second : Start(process, time);
  out_.AdvanceTo(time);
  if (threads_[pid].name.starts_with('\0')) Name(state, pid, process.name, false);
  if (thread.tid <= 0) return state;

  const Thread& known = threads_[thread.tid];
  const bool in_process = known.process_serial == state.serial;
  // Only a FORK makes perf give up what it knows of a thread with that number.
  if (!in_process && (described_.Has(thread.tid) || named_as_parent_.Has(thread.tid))) {
    out_.Fork({pid, thread.tid}, pid);
  }
  if (!in_process || known.name != thread.name) Name(state, thread.tid, thread.name, false);
  return state;
}

bool ReaderTasks::IsFull() {
  if (threads_.size() > kMostThreads) return true;
  if (mappings_at_most_ < kMostMappings) return false;
  mappings_at_most_ = 0;
  for (const auto& [pid, process] : processes_) {
    mappings_at_most_ += process.mappings.size() + process.overlays.size();
  }
  return mappings_at_most_ > kMostMappings / 2;
}

ReaderTasks::Process& ReaderTasks::Start(const StoredProcess& process, Nanos time) {
  const int32_t pid = process.key.pid;
  const auto known = processes_.find(pid);
  const bool same_process = known != processes_.end() && known->second.born == process.born;
  if (!same_process && described_.Has(pid)) {
    // Hotspot lets a fork overwrite the mappings that have the same time.
    out_.AdvanceTo(time - 1);
    Fork(process);
  }
  out_.AdvanceTo(time);
  Process& state = Reset(process, process.key.started);
  const bool exec_in_window =
      process.origin == ProcessOrigin::kExec && process.key.started >= window_begin_;
  Name(state, pid, process.name, same_process || exec_in_window);
  return state;
}

ReaderTasks::Process& ReaderTasks::Reset(const StoredProcess& process, Nanos started) {
  ++version_;
  return processes_[process.key.pid] = {
             {process.key.pid, started}, process.born, version_, {}, version_};
}

void ReaderTasks::Name(const Process& process, int32_t tid, const std::string& name, bool exec) {
  out_.Comm({process.key.pid, tid}, name, exec);
  described_.Add(tid);
  threads_[tid] = {process.key.pid, process.serial, name};
  ++version_;
}

void ReaderTasks::Map(Process& process, const StoredBinary& binary, uint32_t content,
                      const Placement& placement) {
  const auto& [module, start, end, offset] = placement;
  if (process.key.pid <= 0 || process.mappings.Has(start, end, offset, content)) return;
  if (!process.mappings.Put(start, end, offset, content).empty()) {
    process.mappings_version = ++version_;
  }
  process.overlays.Erase(start, end);
  if (++mappings_at_most_ >= kMostMappings) ++version_;  // So that Introduce comes again.
  out_.Map(process.key.pid, binary, placement);
}

bool ReaderTasks::Overlay(Process& process, const StoredBinary& binary,
                          const Placement& placement) {
  const auto& [module, start, end, offset] = placement;
  if (process.key.pid <= 0 || process.overlays.Has(start, end, offset, 0)) return false;
  process.overlays.Put(start, end, offset, 0);
  if (++mappings_at_most_ >= kMostMappings) ++version_;
  out_.Map(process.key.pid, binary, placement);
  return true;
}

}  // namespace profd
