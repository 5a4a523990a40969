// The kernel's side of the wait sampler.
#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "daemon/record/rings/record.h"
#include "lib/base/result.h"
#include "lib/recording/wait.h"

namespace profd {

class RuntimeProbe;

// For one thread at a time. No call waits for a process.
class WaitSource {
 public:
  struct Effort {
    uint32_t stack_bytes = 0;  // Without any, a wait has no registers either.
    bool frame_pointers = true;
  };
  using Output = std::function<void(std::string_view bytes)>;

  virtual ~WaitSource() = default;

  // Gives what protocol.h describes, in parts that may end anywhere.
  virtual Status Pass(Nanos now, Effort effort, const Output& output) = 0;
  // The next pass gives the thread's whole record, even if its wait is the same.
  virtual void Retake(int32_t tid) = 0;

  // Whether a search through all open files is under way, or would find holders for later passes.
  virtual bool wants_search() const = 0;
  // Goes through the next few thousand. Passes may come between the calls.
  virtual Status SearchSome() = 0;
};

// Loads the BPF programs, which takes a fraction of a second. An error says what this host lacks.
// With a probe, the waits of the processes that it knows get their runtimes' frames and locks.
Result<std::unique_ptr<WaitSource>> OpenWaitSource(const RuntimeProbe* runtimes = nullptr);

// What a pass says of one thread. Views point into its bytes.
struct RawWait {
  bool unchanged = false;  // Then only `sample.tid` is set.
  RawSample sample;
  uint64_t switches = 0;  // The same for as long as the thread does not run.
  Nanos cpu_time = 0;
  WaitKind kind;
  bool awaits_peer = false;  // Only a peer ends it, and never a timer.
  uint64_t user_address = 0;
  uint64_t stack_pointer = 0;
  int32_t holder_pid = 0;
  int32_t holder_tid = 0;
};

// Returns how many bytes it read, or 0 if they end before the first entry does.
size_t ParseWait(std::string_view bytes, RawWait& wait);

}  // namespace profd
