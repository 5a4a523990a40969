// A segment's decoded dictionary, and the samples that refer to it. All indexes are checked when
// decoded. Names and paths are raw bytes from profiled processes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/recording/binary.h"
#include "lib/recording/container.h"
#include "lib/recording/process_facts.h"
#include "lib/recording/process_key.h"
#include "lib/recording/wait.h"

namespace profd {

struct StoredBinary {
  FileName file;
  Identity identity;
  uint64_t start = 0;  // The address range, for the kernel's kinds only.
  uint64_t end = 0;
};

// Where a process had a module. Only mappings that a frame lies in are kept, and a jitdump's.
struct Placement {
  uint32_t module = 0;
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t file_offset = 0;
};

// A process that changes its name or its user has an entry for each, all with one key.
struct StoredProcess {
  ProcessKey key;
  ProcessOrigin origin = ProcessOrigin::kFound;
  int32_t parent_pid = 0;
  Nanos born = 0;  // The same across an exec, and different when a pid is reused.
  Nanos ended = kNever;
  std::string name;                   // Its main thread's.
  std::vector<uint64_t> commands;     // The watched commands that it is, or descends from.
  std::vector<Placement> placements;  // Sorted by module.
  ProcessDetails details;

  // Null if the process has no frame in the module.
  const Placement* FindPlacement(uint32_t module) const;
};

struct StoredCgroup : Cgroup {
  Container container;  // The one that it is, or lies in.
};

// A thread while it had one name and one cgroup. The idle task is pid 0, "swapper".
struct StoredThread {
  uint32_t process = 0;
  int32_t tid = 0;
  std::string name;  // Empty if unknown.
  uint32_t cgroup = 0;
  bool only_parent = false;  // It is here for execs, its memory or as a holder, and has no samples.
  bool waiting = false;      // It is here for waits. The same thread has another entry for running.
};

constexpr bool HasFileOffsets(BinaryKind kind) {
  return kind == BinaryKind::kFile || kind == BinaryKind::kVdso;
}

struct Frame {
  // A module is a binary's first mapping in a process, or its second, and so on. Keying frames
  // by module and offset lets processes share stacks despite address randomization.
  uint32_t module = 0;
  uint32_t binary = 0;
  // The offset in the file for kFile and kVdso, the line for a runtime's function, and otherwise
  // the address. The first kernel frame and the first user frame are exact; the others are return
  // addresses.
  uint64_t offset = 0;
};

// An offset inside the frame's instruction: a return address lies just past it.
inline uint64_t InstructionOf(const Frame& frame, bool return_address) {
  return frame.offset - (return_address && frame.offset > 0 ? 1 : 0);
}

// Stacks form a tree whose root is node 0, the empty stack. A parent precedes its children.
struct StackNode {
  uint32_t parent = 0;
  uint32_t frame = 0;
};

struct Dictionary {
  std::vector<StoredBinary> binaries;
  std::vector<uint32_t> modules;  // Each module's binary.
  std::vector<StoredProcess> processes;
  std::vector<StoredCgroup> cgroups;
  std::vector<StoredThread> threads;
  std::vector<Frame> frames;
  std::vector<StackNode> nodes;
  WaitTable waits;  // Empty unless they were asked for.

  // Calls visit(frame index), leaf first, so the kernel's frames come before the user's.
  template <typename Visit>
  void ForEachFrame(uint32_t node, Visit&& visit) const {
    for (; node != 0; node = nodes[node].parent) visit(nodes[node].frame);
  }

  // The frame's virtual address in that process.
  uint64_t AddressOf(const Frame& frame, const StoredProcess& process) const;
};

struct Sample {
  Nanos time = 0;
  uint64_t period = 0;  // Nanoseconds for the clock events, otherwise occurrences.
  uint32_t thread = 0;
  uint32_t stack = 0;  // The leaf's node; never 0.
  uint16_t cpu = 0;
  uint16_t event = 0;  // In the segment header's events.

  // The rest is for a reader of waits. Such a sample is one wait in `count` passes, of which the
  // first is at `time`. It stands for `period` nanoseconds from `time - lead`, and has no CPU.
  uint32_t span = 0;  // In the dictionary's waits.
  uint32_t lead = 0;
  uint16_t count = 1;
  WaitReason reason = WaitReason::kRunning;
  bool idle : 1 = false;
  bool has_holder : 1 = false;  // That of its span is certain.

  bool operator==(const Sample&) const = default;
};

// Execs are counted, not sampled, since most short processes end before any sample.
struct ExecCount {
  Nanos time = 0;       // Of the first. The others follow within about a tenth of a second.
  uint32_t parent = 0;  // The main thread of their parent. Its pid is -1 if that is unknown.
  std::string program;  // The name that they got. Empty for those that were too many to list.
  uint32_t count = 0;

  bool operator==(const ExecCount&) const = default;
};

}  // namespace profd
