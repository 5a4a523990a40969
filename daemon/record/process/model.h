#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <utility>
#include <vector>

#include "daemon/record/process/description.h"
#include "daemon/record/process/file_names.h"
#include "daemon/record/process/proc_reader.h"
#include "daemon/record/process/process.h"
#include "daemon/record/rings/record.h"

namespace profd {

// The host's processes as of the latest record. It follows the tracking records, and takes from
// /proc only what they could not tell it: what came before them, and what was lost.
class ProcessModel {
 public:
  struct Listener {
    // A process has a new program, which may be given command tags.
    std::function<void(Process&)> on_exec;
    // `ended` has changed: the last thread has exited, or turned out not to have.
    std::function<void(Process&)> on_end;
    // The program is over because another has taken its place.
    std::function<void(Process&)> on_replaced;
  };

  explicit ProcessModel(Listener listener);

  void Apply(Nanos time, const MmapRecord& record);
  void Apply(Nanos time, const CommRecord& record);
  void Apply(Nanos time, const ForkRecord& record);
  void Apply(Nanos time, const ExitRecord& record);

  // Records up to `until` are missing, so no process is trusted until it has been read again.
  void Distrust(Nanos until) { blind_until_ = std::max(blind_until_, until); }
  bool Trusts(const Process& process) const { return process.known_since >= blind_until_; }
  Nanos blind_until() const { return blind_until_; }

  // Whether a scan has yet to tell if the huge pages that replaced some of its code are that code.
  static bool AwaitsText(const Process& process);

  // Call once every record up to `scan.ended` has been applied. False if it must be read again.
  bool Merge(const ScannedProcess& scan);

  // Forgets threads that exited a while before `now`, and asks for the scans that are due.
  void Expire(Nanos now);

  // Null if it or its name is unknown. Valid until the model changes.
  const std::shared_ptr<const Thread>* ThreadFor(int32_t pid, int32_t tid, Nanos sample_time);
  Process* Find(int32_t pid) const;

  // Adds a thread that no record has announced. Its process is not trusted until it is scanned.
  const std::shared_ptr<const Thread>& Discover(int32_t pid, int32_t tid, Nanos time);

  // A thread of which only the numbers are known, in no table.
  static std::shared_ptr<const Thread> Nameless(int32_t pid, int32_t tid);

  // For a thread whose process is known, and whose own name is in doubt. In no table either.
  std::shared_ptr<const Thread> Unnamed(int32_t tid, std::shared_ptr<Process> process);

  // For a task that has been reaped, whose tid or pid the kernel gives as -1. In no table either.
  std::shared_ptr<const Thread> Reaped(int32_t pid, int32_t tid);

  ProcessHandle HandleFor(const Process& process, int32_t tid) const;
  std::vector<int32_t> Untrusted() const;

  // Processes that the model would like to have read from /proc.
  void WantScan(Process& process, Nanos time);
  std::vector<int32_t> TakeWantedScans() { return std::exchange(wanted_, {}); }

  // Null if it is gone, even if its pid is in use again.
  std::shared_ptr<Process> ParentOf(const Process& process) const;

  // For a process that is being sampled: asks for the traits that it lacks, and forgets a user that
  // it no longer has. Its threads may be replaced. It waits for nothing in `proc`.
  void Review(Process& process, Nanos time, const std::string& proc);
  void WantDescription(Process& process, Nanos time, bool needed);
  // Call before Expire, which drops them.
  std::vector<DescriptionRequest> TakeWantedDescriptions();
  // Call once every record up to `description.ended` has been applied.
  void MergeDescription(const Description& description, std::shared_ptr<const LateName> user);

  size_t processes() const { return processes_.size(); }
  size_t threads() const { return threads_.size(); }
  size_t file_names() const { return file_names_.size(); }

 private:
  struct Entry {
    std::shared_ptr<const Thread> thread;
    Nanos changed = 0;  // By a record.
    bool named = false;
    Nanos exited = kNever;
    Nanos sampled = 0;
    size_t slot = 0;  // In its process's `tids`.
  };
  struct Growth {
    size_t bytes = 0;          // Of the mappings that were added since the last scan.
    size_t scanned_bytes = 0;  // Of those that it found.
    uint64_t version = 0;      // A child has its parent's for as long as they share the storage.
    bool rescan_due = false;
  };
  struct Tombstone {
    int32_t tid;
    Nanos exited;
    Nanos due;
  };

  std::shared_ptr<Process> NewProcess(int32_t pid, ProcessOrigin origin, Nanos time);
  std::shared_ptr<Process> FindOrAdd(int32_t pid, Nanos time);
  void Retire(int32_t pid);
  Entry* FindEntry(int32_t pid, int32_t tid);
  Entry& EntryFor(int32_t pid, int32_t tid, Nanos time);
  Entry& AddThread(const std::shared_ptr<Process>& process, int32_t tid);
  void RemoveThread(int32_t tid);
  void Rename(Entry& entry, std::string_view name, Nanos recorded = 0);
  void MarkExited(Entry& entry, Nanos time);
  void Revive(Entry& entry);
  void Map(Process& process, Mapping mapping);
  void NoteGrowth(Process& process, std::string_view path, Nanos time);
  void NoteScanned(const ScannedProcess& scan);
  void ForgetHeaviestMappings();
  Mapping MappingFor(const MmapRecord& record, Nanos time);

  // In model_merge.cc.
  std::shared_ptr<Process> Rebirth(const std::shared_ptr<Process>& old, const ScannedProcess& scan);
  bool MergeThreads(const std::shared_ptr<Process>& process, const ScannedProcess& scan);
  void MergeMappings(Process& process, const AddressSpace& known, const ScannedProcess& scan);

  // In model_traits.cc.
  void InheritAtFork(Process& child, const Process& parent, Nanos time);
  void InheritAtExec(Process& process, const Process& old, Nanos time);
  void LinkParent(Process& process);
  Traits& RenewTraits(Process& process);
  void ForgetUser(Process& process, Nanos time);
  void MergeReading(Process& process, const Description& description,
                    std::shared_ptr<const LateName> user);
  void MergeScript(Process& process, const std::string& script);

  Listener listener_;
  boost::unordered_flat_map<int32_t, std::shared_ptr<Process>> processes_;
  boost::unordered_flat_map<int32_t, Entry> threads_;
  std::deque<Tombstone> tombstones_;
  boost::unordered_flat_map<int32_t, Growth> growth_;
  size_t unweighed_bytes_ = 0;  // Added to any process since all were last weighed.
  std::multimap<Nanos, int32_t> rescans_;
  std::vector<int32_t> wanted_;
  std::vector<int32_t> undescribed_;
  FileNames file_names_;
  std::shared_ptr<const Thread> idle_;
  uint64_t serials_ = 0;
  Nanos blind_until_ = 1;
};

}  // namespace profd
