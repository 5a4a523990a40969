#pragma once

#include <deque>
#include <functional>

#include "daemon/record/pipeline/pending_sample.h"
#include "daemon/record/process/model.h"
#include "lib/base/units.h"

namespace profd {

// The samples that cannot be stored until a file, a process, its cgroup or its JVM has been read.
// It keeps them for a limited time and in limited memory, and then has them stored as they are.
class PendingSamples {
 public:
  // Stores a sample and returns true, or sets what it awaits. At the last chance it must
  // store.
  using Store = std::function<bool(PendingSample& pending, bool last_chance)>;

  static constexpr Nanos kLongestWait = 3 * kSecond;
  static constexpr size_t kMostBytes = 16 * kMiB;

  PendingSamples(ProcessModel& model, Store store) : model_(model), store_(std::move(store)) {}

  // Each sample of a JVM waits, so each CPU adds to the limit.
  void SetCpus(size_t cpus) { most_bytes_ = kMostBytes + cpus * 256 * kKiB; }

  void Add(PendingSample pending);
  // Stores it as it is.
  void GiveUp(PendingSample& pending) { Retry(pending, true, true); }

  // Stores those that are ready or out of time, and returns the time before which none is left.
  Nanos Settle(Nanos drained, bool files_arrived, bool give_up);

  bool empty() const { return samples_.empty(); }
  // Whether it is worth coming back early. A JVM's samples can wait for the next round.
  bool urgent() const { return urgent_ || bytes_ > most_bytes_ / 3; }
  size_t bytes() const { return bytes_; }
  size_t most_bytes() const { return most_bytes_; }

 private:
  void MakeRoom();
  bool Retry(PendingSample& pending, bool files_arrived, bool last_chance);

  ProcessModel& model_;
  const Store store_;
  const std::shared_ptr<const Cgroup> unknown_cgroup_ = std::make_shared<Cgroup>();
  std::deque<PendingSample> samples_;
  size_t bytes_ = 0;
  size_t most_bytes_ = kMostBytes;
  bool urgent_ = false;
  Nanos drained_ = 0;
};

}  // namespace profd
