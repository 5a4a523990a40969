#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <memory>

#include "daemon/base/system_roots.h"
#include "daemon/record/buffer/rolling_buffer.h"
#include "daemon/record/pipeline/proc_readers.h"
#include "daemon/record/pipeline/reading_quota.h"

namespace profd {

// Looks up the names of the containers that the buffer meets, on other threads and at a bounded
// rate for each user. It remembers them for later segments, by when the files may be gone.
class ContainerNamer {
 public:
  static constexpr Nanos kTimePerLookUp = 50 * kMillisecond;
  static constexpr int kBurst = 2000;

  ContainerNamer(SystemRoots roots, std::shared_ptr<CpuBudget> budget);

  // Call in each round, before the buffer seals anything.
  void Advance(Nanos now, RollingBuffer& buffer);

 private:
  struct Entry {
    Container container;
    Nanos wanted = 0;    // When the buffer last asked.
    Nanos retry_at = 0;  // kNever while a look-up is under way.
    Nanos backoff = 0;   // 0 until one has failed.
  };

  ContainerAnswer Ask(const std::string& cgroup);
  void LookUp(const std::string& cgroup, uint32_t user, Entry& entry);
  void PutOff(Entry& entry) const;

  const SystemRoots roots_;
  const std::shared_ptr<CpuBudget> budget_;
  ProcReaders readers_;
  ReadingQuota quota_{kTimePerLookUp, kBurst};
  boost::unordered_flat_map<std::string, Entry> entries_;  // By the container's own cgroup.
  Nanos now_ = 0;
  Nanos next_tick_ = 0;
};

}  // namespace profd
