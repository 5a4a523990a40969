// Makes, keeps and expires captures, and runs captures.command. See docs/history.md.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "daemon/config/config.h"
#include "daemon/keep/captures/capture.h"
#include "daemon/keep/history/disk.h"
#include "lib/recording/timeline.h"

namespace profd {

class SymbolStore;

struct CaptureRequest {
  WindowSpec window;  // It may end up to a day in the future.
  Now now;            // When it was asked for.
  CaptureDetails details;
  std::function<bool()> cancelled;  // Polled while Create copies; may be empty.
};

struct CreatedCapture {
  Capture capture;
  bool existed = false;  // Its idempotency key was known, so nothing was made.
};

// A complete capture. Its files stay readable while this lives, even if it is removed meanwhile.
struct OpenCapture {
  Capture capture;
  Window window;
  std::string symbols_directory;  // For SymbolStore::NewSymbolizer.
  std::shared_ptr<const void> pin;
};

struct CapturesStatus {
  uint64_t captures = 0;  // In any state.
  uint64_t pending = 0;
  uint64_t bytes = 0;
  uint64_t limit_bytes = 0;
  uint64_t completed_total = 0;
  uint64_t failed_total = 0;  // Refused for lack of room, or lost to an error.
  uint64_t evicted_total = 0;
  uint64_t command_failures_total = 0;  // Captures whose last attempt failed.
  std::vector<std::string> warnings;    // Each with its remedy.
};

// What it points to must outlive the service.
struct CaptureOptions {
  const Timeline* timeline = nullptr;
  std::function<Status(Nanos until)> flush;  // Recorder::Flush.
  SymbolStore* symbols = nullptr;            // Without it, captures have no function names.

  // The defaults of the rest suit the daemon.
  std::shared_ptr<Disk> disk = std::make_shared<Disk>();
  std::string spool_directory;         // For the command's files. Empty for $TMPDIR or /tmp.
  Nanos retry_interval = 5 * kSecond;  // After a disk error; doubled after each failed command.
};

// Thread-safe. Destroy it before Recorder::Stop, so that pending captures can save what there is.
class CaptureService {
 public:
  virtual ~CaptureService() = default;

  // Keeps its files in STATE_DIR/captures, and resumes what was pending there. It cannot fail:
  // trouble shows in GetStatus and in the results of Create.
  static std::unique_ptr<CaptureService> Start(const Config& config, CaptureOptions options);

  // Blocks until the capture is durable: complete if the window is over and its symbols are read,
  // and otherwise pending, with the part that has passed. kResourceExhausted if there is no room;
  // the timeline's errors for a window that is not held.
  virtual Result<CreatedCapture> Create(const CaptureRequest& request) = 0;

  // The same without blocking, for triggers. It is retried for a while if the disk fails.
  virtual void Submit(CaptureRequest request) = 0;

  // Blocks while the capture is pending. `cancelled` is polled, and may be empty.
  virtual Result<Capture> Await(const std::string& id, const std::function<bool()>& cancelled) = 0;

  // Oldest first. Each has its part of the files that it shares, so that their bytes add up.
  virtual std::vector<Capture> List() const = 0;

  // These take an ID or any start of one that is unambiguous. Removing a pending one cancels it.
  virtual Result<OpenCapture> Open(const std::string& id) = 0;
  virtual Result<Capture> Remove(const std::string& id) = 0;

  // When that trigger made the latest of its captures from this boot.
  virtual std::optional<Now> LastFired(const std::string& trigger) const = 0;

  // Applies captures.* and labels.*.
  virtual void Reconfigure(const Config& config) = 0;
  virtual CapturesStatus GetStatus() const = 0;
};

}  // namespace profd
