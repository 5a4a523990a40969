#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <map>
#include <memory>

#include "daemon/record/pipeline/proc_readers.h"
#include "daemon/record/pipeline/reading_quota.h"
#include "daemon/record/process/model.h"

namespace profd {

// Reads the users and scripts that the model wants, at a bounded rate for each user. It has threads
// of its own, so that a process that blocks them costs nobody a scan.
class Describer {
 public:
  static constexpr Nanos kTimePerReading = 10 * kMillisecond;
  static constexpr int kBurst = 2000;

  Describer(SystemRoots roots, ProcessModel& model, std::shared_ptr<CpuBudget> budget);

  // Call after each drain.
  void Advance(Nanos drained);

 private:
  struct UserName {
    std::shared_ptr<LateName> name;
    Nanos asked = 0;
  };

  void Read(const DescriptionRequest& request);
  std::shared_ptr<const LateName> NameOf(uint32_t uid);
  void LookUp(uint32_t uid, UserName& user);

  const SystemRoots roots_;
  ProcessModel& model_;
  ProcReaders readers_;
  Nanos now_ = 0;
  Nanos next_tick_ = 0;
  boost::unordered_flat_set<int32_t> under_way_;
  ReadingQuota quota_{kTimePerReading, kBurst};
  std::map<uint32_t, UserName> names_;
};

}  // namespace profd
