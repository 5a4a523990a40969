// Finds the files behind sampled mappings and has the worker read them, off the recording thread.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "daemon/record/process/mapping.h"
#include "daemon/record/process/process_handle.h"
#include "lib/base/result.h"
#include "worker/sandbox/worker.h"

namespace profd {

class JobSeries;

// A sampled ELF file (or the vdso), open and identified.
struct InspectedFile {
  int fd = -1;  // Valid during the call only; dup it to keep it, and not for long.
  const FileName& name;
  const Identity& identity;
  const ProcessHandle& process;
  uint32_t user = 0;            // Behind the process.
  JobSeries* series = nullptr;  // For a job on this file alone.
};

// Unless noted, methods are for the recording thread, and none blocks.
class Inspector {
 public:
  struct Options {
    // Called on a background thread for each distinct file, and again at most once a minute
    // while new processes are sampled in it. Must not block.
    std::function<void(const InspectedFile&)> on_file;
    uint64_t table_budget = 16 * kMiB;  // For the unwind rules of all files.
    // A binary whose file has not answered by then is settled without an identity. Should the
    // answer still come, it gets one.
    Nanos patience = 5 * kSecond;
  };

  virtual ~Inspector() = default;
  static Result<std::unique_ptr<Inspector>> Create(Worker& worker, Options options);

  // Moves an unseen binary to requested; a later Collect() settles it, whatever happens to the
  // file, unless the answer is known and it is settled at once. With `for_unwinding` it also
  // fetches the unwind rules. Call it again for a settled binary whose image is absent, to get its
  // rules or the identity that an earlier try missed.
  virtual void Request(const Mapping& mapping, const ProcessHandle& process,
                       bool for_unwinding) = 0;

  // For a binary whose reading was put off for some user's sake: makes it due again, and returns
  // true, if this user has the allowance.
  virtual bool Resume(const Binary& /*binary*/, uint32_t /*user*/) { return false; }

  // Applies finished work to its binaries, and returns whether there was any. Call it at least
  // once a second, since it also enforces deadlines.
  virtual bool Collect() = 0;

  // Memory held by unwind rules.
  virtual uint64_t table_bytes() const = 0;
};

}  // namespace profd
