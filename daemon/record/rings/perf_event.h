// perf_event_open, and what this kernel supports of it.
#pragma once

#include <linux/perf_event.h>

#include <functional>
#include <memory>

#include "daemon/base/system_roots.h"
#include "daemon/record/rings/kernel_features.h"
#include "daemon/record/rings/ring.h"
#include "lib/base/clock.h"
#include "lib/base/result.h"
#include "lib/base/unique_fd.h"

namespace profd {

// A disabled event on the monotonic clock, with the read format that PerfEvent expects.
perf_event_attr BaseAttr(uint32_t type, uint64_t config, const KernelFeatures& features);
perf_event_attr DummyAttr(const KernelFeatures& features);

// Tries each feature on its own. Fails if the kernel refuses even a plain event.
Result<KernelFeatures> ProbeKernel(const std::function<Status(const perf_event_attr&)>& try_open);
Result<KernelFeatures> ProbeKernel(const SystemRoots& roots);

// An event that watches everything on one CPU.
class PerfEvent {
 public:
  struct Counts {
    uint64_t value = 0;
    uint64_t time_enabled = 0;
    uint64_t time_running = 0;
    uint64_t id = 0;
    uint64_t lost = 0;
  };

  // A refusal for lack of privileges names the remedy. Errors carry the errno.
  static Result<PerfEvent> Open(const perf_event_attr& attr, int cpu);

  int fd() const { return fd_.get(); }
  void Enable() const;
  void Disable() const;
  void Attach(int program) const;  // If that fails, the samples go on without it.
  Counts Read() const;
  Status WriteInto(const PerfEvent& ring_owner) const;

 private:
  UniqueFd fd_;
};

// An event's ring, mapped.
class RingMemory {
 public:
  static Result<RingMemory> Map(const PerfEvent& event, size_t data_bytes);
  Ring Reader() const;
  size_t bytes() const { return memory_.get_deleter().bytes; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(char* memory) const;
  };
  RingMemory(char* memory, size_t bytes) : memory_(memory, Unmap{bytes}) {}

  std::unique_ptr<char, Unmap> memory_;
};

}  // namespace profd
