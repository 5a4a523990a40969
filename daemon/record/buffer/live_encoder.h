#pragma once

#include <memory>
#include <span>

#include "daemon/record/buffer/late_containers.h"
#include "daemon/record/buffer/late_details.h"
#include "daemon/record/buffer/live_wait.h"
#include "daemon/record/process/exec_counter.h"
#include "daemon/record/process/process.h"
#include "lib/recording/segment_writer.h"

namespace profd {

// A sample whose thread and frames have been looked up in the process model.
struct LiveSample {
  Nanos time = 0;
  uint64_t period = 0;
  uint16_t cpu = 0;
  uint16_t event = 0;
  const Thread* thread = nullptr;
  const Cgroup* cgroup = nullptr;
  std::span<const LiveFrame> frames;  // Leaf first; at least one.
};

// A reading whose processes have been looked up in the process model.
struct LiveWorkloads {
  struct ResizedProcess {
    std::shared_ptr<const Process> process;
    const Cgroup* cgroup = nullptr;
    uint64_t from = 0;
    uint64_t to = 0;
  };

  Nanos time = 0;
  std::span<const WorkloadReading::BusyCgroup> cgroups;
  std::vector<ResizedProcess> processes;
};

// Adds live samples to a segment, along with whatever part of the model they refer to.
class LiveEncoder {
 public:
  LiveEncoder(SegmentHeader header, size_t frames_in_batch);
  ~LiveEncoder();

  void Add(const LiveSample& sample);
  void Add(const LiveExecs& execs);
  void Add(const LiveWorkloads& workloads);
  void Add(const LiveWait& wait);  // Only its beginning.
  void CompleteDetails(Nanos now) { late_.Complete(writer_, now); }
  void NameContainers(const AskForContainer& ask) { containers_.Complete(writer_, ask); }
  bool expects_names() const { return containers_.imminent(); }

  SegmentWriter& writer() { return writer_; }
  const SegmentWriter& writer() const { return writer_; }
  size_t index_bytes() const;

 private:
  struct Indexes;
  struct ThreadIndex {
    uint32_t thread = 0;
    uint32_t process = 0;
  };
  struct Module {
    uint32_t index = 0;
    uint64_t bias = 0;  // What its addresses exceed its offsets by.
  };
  ThreadIndex IndexOf(const Thread& thread, const Cgroup& cgroup, bool waiting);
  ThreadIndex AddThread(const Thread& thread, const Cgroup& cgroup, bool waiting);
  uint32_t AddHolder(const Thread& holder);
  uint32_t AddCgroup(const Cgroup& cgroup);
  void WriteKeys(uint32_t process, std::span<const LiveFrame> frames, FrameKey* key);
  // The main thread, for an entry that is no sample.
  uint32_t AddMainThread(const std::shared_ptr<const Process>& live, const Cgroup& cgroup);
  uint32_t AddProcess(const std::shared_ptr<const Process>& live, const std::string& name);
  Module ModuleOf(uint32_t process, const Mapping& mapping);
  Module AddModule(uint32_t process, const Mapping& mapping);
  // For an entry that the dictionary has just interned, if it is new there.
  void ChargeIfNew(uint32_t index, uint32_t& entries, size_t bytes);

  SegmentWriter writer_;
  uint32_t user_ = 0;  // Of the sample that is being added.
  LateDetails late_;
  LateContainers containers_;
  uint32_t processes_ = 0;
  uint32_t threads_ = 0;
  uint32_t cgroups_ = 0;
  uint32_t watched_cgroups_ = 0;
  uint32_t binaries_ = 0;
  std::unique_ptr<Indexes> indexes_;
};

}  // namespace profd
