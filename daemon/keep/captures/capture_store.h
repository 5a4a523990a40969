// The captures in the state directory: who may change which, what is listed, and what is deleted.
#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "daemon/keep/captures/capture_files.h"
#include "daemon/keep/captures/capture_retention.h"
#include "daemon/keep/history/age_ledger.h"

namespace profd {

// Of those that people asked for, and again of the others.
inline constexpr size_t kMaxPendingCaptures = 256;

// Thread-safe. No lock that a look-up needs is held while the disk is used.
class CaptureStore {
 public:
  struct EndDraft {
    CaptureStore* store;
    void operator()(CaptureRecord* record) const;
  };
  // A working copy, and the sole right to change that capture. Dropping it loses what was not
  // committed; a capture that never was is deleted.
  using Draft = std::unique_ptr<CaptureRecord, EndDraft>;

  struct Begun {
    Draft draft;                      // Null if...
    std::optional<Capture> existing;  // ...this one has the same idempotency key.
  };
  struct Pinned {
    CaptureRecord record;
    std::shared_ptr<const void> pin;  // Its files stay while this lives.
  };

  // Reads the records in STATE_DIR/captures, and changes nothing. If descriptors or memory run
  // out, it has none until LoadIfNeeded succeeds. `clock` is monotonic, and measures ages.
  CaptureStore(const std::string& state_dir, Disk& disk, CapturesConfig config,
               std::function<Nanos()> clock = MonotonicNow);
  ~CaptureStore() { ages_.Save(); }

  // Begin and Tidy call it too.
  Status LoadIfNeeded();

  CaptureFiles FilesOf(const std::string& id) const { return {disk_, directory_, id}; }

  // Gives the capture an ID. It is not listed before its first Commit.
  Result<Begun> Begin(Capture capture);
  // Waits for any other draft of it. Null if it is gone.
  Draft Edit(const std::string& id);
  // Makes the record durable and visible, then applies the limits.
  Status Commit(const Draft& draft);
  // Makes it visible only, for when the disk fails.
  void Show(const Draft& draft);
  // Lists why a pending capture is overdue, which the disk cannot be told.
  void ShowError(const std::string& id, const std::string& error);
  uint64_t RoomFor(const Capture& capture) const;

  // Takes any start of an ID that is unambiguous.
  Result<Pinned> Find(const std::string& id) const;
  Result<Capture> Remove(const std::string& id);
  // By the wall time of their making. `visit` runs under the lock.
  void ForEach(const std::function<void(const Capture&)>& visit) const;
  // Returns early when a capture changes.
  void AwaitChange(Nanos limit) const;

  void Reconfigure(const CapturesConfig& config);
  // Applies the limits, and deletes what readers have let go of. False if some of that is left.
  bool Tidy(const std::string& newcomer = "");
  // For one thread. Returns when it is next due.
  Nanos SaveAgesIfDue() { return ages_.SaveIfDue(); }

  uint64_t evicted_total() const;
  std::vector<std::string> warnings() const;

 private:
  struct Entry {
    CaptureRecord record;
    std::shared_ptr<const void> pin = std::make_shared<char>();
    bool listed = false;
    bool drafted = false;
  };
  struct Garbage {
    std::string id;
    std::weak_ptr<const void> readers;
  };

  // These need the lock.
  std::vector<const Capture*> Listed() const;
  RetentionInput Retained() const;
  const Entry* WithKey(const std::string& key) const;
  Draft DraftOf(Entry& entry);
  void Discard(const std::string& id);

  Status Load();
  bool DeleteGarbage();

  const std::string directory_;
  Disk& disk_;
  const std::function<Nanos()> clock_;
  AgeLedger ages_;  // By ID. A capture's age starts when it is no longer pending.
  std::mutex load_mutex_;

  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  CapturesConfig config_;
  Status loaded_ = Error{};  // Until it is ok, there are no entries.
  std::vector<std::string> warnings_;
  std::map<std::string, Entry> entries_;
  std::vector<Garbage> garbage_;
  uint64_t evicted_total_ = 0;
};

}  // namespace profd
