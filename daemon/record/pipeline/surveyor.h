#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <memory>
#include <optional>
#include <set>

#include "daemon/record/pipeline/describer.h"
#include "daemon/record/pipeline/host_reader.h"
#include "daemon/record/pipeline/host_state.h"
#include "daemon/record/pipeline/proc_readers.h"
#include "worker/sandbox/cpu_budget.h"

namespace profd {

// Reads /proc on other threads and merges the results into the host's state. It surveys every
// process at the start and after tracking was lost, and single ones when the model asks.
class Surveyor final : public HostReader {
 public:
  // `cgroup_mount` is empty if samples carry no cgroup.
  Surveyor(SystemRoots roots, std::string cgroup_mount, HostState& state,
           std::shared_ptr<CpuBudget> budget = std::make_shared<CpuBudget>());

  void Advance(Nanos drained) override;
  bool behind() const override { return state_.processes.blind_until() > surveyed_; }
  bool surveying() const override { return survey_.has_value(); }
  uint64_t surveys() const override { return surveys_; }
  const std::set<int32_t>& denied() const override { return denied_; }

 private:
  struct Survey {
    Nanos began = 0;
    bool listed = false;
    Nanos progressed = 0;
  };
  using Merge = ProcReaders::Merge;

  uint32_t UserOf(int32_t pid) const;
  void StartSurvey(Nanos now);
  void FinishSurveyIfDone(Nanos now);
  void Scan(int32_t pid, bool urgent, std::optional<uint32_t> user = std::nullopt);
  void ReadCgroupOf(const ProcessHandle& handle);
  void ListCgroupsAgain();

  const SystemRoots roots_;
  const std::string cgroup_mount_;
  HostState& state_;
  const std::shared_ptr<CpuBudget> budget_;
  ProcReaders readers_;
  Describer describer_;

  std::optional<Survey> survey_;
  boost::unordered_flat_set<int32_t> surveyed_pids_;  // Those being read, for a survey...
  boost::unordered_flat_set<int32_t> urgent_pids_;    // ...and for the model.
  bool listing_cgroups_ = false;
  Nanos now_ = 0;
  Nanos next_tick_ = 0;
  Nanos start_after_ = kNever;
  Nanos surveyed_ = 0;
  Nanos finished_ = 0;
  Nanos backoff_ = 0;
  uint64_t surveys_ = 0;
  std::set<int32_t> denied_;
};

}  // namespace profd
