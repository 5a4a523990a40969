// What a reader of the file believes about tasks and their mappings, and the records that bring its
// belief in line with the recording just before a sample needs it.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "lib/output/perf_records.h"

namespace profd {

// The ranges that a reader has in one address space, each with a number for its content.
class ReaderRanges {
 public:
  bool Has(uint64_t start, uint64_t end, uint64_t offset, uint32_t content) const;

  // Returns the starts of the ranges that it overlaps, which are forgotten whole.
  std::vector<uint64_t> Put(uint64_t start, uint64_t end, uint64_t offset, uint32_t content);
  std::vector<uint64_t> Erase(uint64_t start, uint64_t end);
  bool empty() const { return ranges_.empty(); }
  size_t size() const { return ranges_.size(); }

 private:
  struct Range {
    uint64_t end;
    uint64_t offset;
    uint32_t content;
  };
  std::map<uint64_t, Range> ranges_;
};

class ReaderTasks {
 public:
  struct Process {
    ProcessKey key;
    Nanos born = 0;
    uint64_t serial = 0;
    ReaderRanges mappings;
    uint64_t mappings_version = 0;  // Changes when the reader loses a mapping.
    ReaderRanges overlays;
  };

  ReaderTasks(PerfRecordWriter& out, Nanos window_begin) : out_(out), window_begin_(window_begin) {}

  // Each is for the time of the event, and does nothing if the reader knows of it already.
  void Fork(const StoredProcess& process);
  void Exec(const StoredProcess& process);
  void Exit(const StoredProcess& process);

  // For a sample at `time`. The result is valid, and the thread known, until version() changes.
  Process& Introduce(const StoredThread& thread, const StoredProcess& process, Nanos time);
  uint64_t version() const { return version_; }

  void Map(Process& process, const StoredBinary& binary, uint32_t content,
           const Placement& placement);
  // Covers a part of a mapping, which stays as it is elsewhere. False if the reader has it already.
  bool Overlay(Process& process, const StoredBinary& binary, const Placement& placement);

 private:
  struct Thread {
    int32_t pid = 0;
    uint64_t process_serial = 0;
    std::string name;
  };
  // Remembers task numbers in bounded memory, when the tables do not.
  class TidSet {
   public:
    bool Has(int32_t tid) const { return static_cast<size_t>(tid) < bits_.size() && bits_[tid]; }
    void Add(int32_t tid);

   private:
    std::vector<bool> bits_;
  };

  bool IsFull();
  Process& Start(const StoredProcess& process, Nanos time);
  Process& Reset(const StoredProcess& process, Nanos started);
  void Name(const Process& process, int32_t tid, const std::string& name, bool exec);

  PerfRecordWriter& out_;
  Nanos window_begin_;
  std::unordered_map<int32_t, Process> processes_;
  std::unordered_map<int32_t, Thread> threads_;
  TidSet described_;
  TidSet named_as_parent_;
  size_t mappings_at_most_ = 0;
  uint64_t version_ = 1;
};

}  // namespace profd
